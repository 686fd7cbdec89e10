#include "bench/profile.h"

#include <algorithm>
#include <utility>

#include "bench/measure.h"
#include "runtime/execution_impl.h"

namespace ferrule {
namespace {

/// Times each step of an execution's runs, from its construction to its destruction.
class StepTimer final : public StepObserver {
 public:
  /// In milliseconds, one for each run.
  using Samples = std::vector<double>;
  struct Times {
    /// By part of a joined step. Empty when the device has no clock.
    std::vector<Samples> parts;
    /// The step's time minus that of its parts.
    Samples rest;
  };

  StepTimer(ExecutionImpl& execution, const Plan& plan)
      : execution_(execution), plan_(plan), times_(plan.steps.size()) {
    execution_.observe(this);
  }
  ~StepTimer() override { execution_.observe(nullptr); }

  std::span<double> part_seconds(size_t step) override {
    seconds_.assign(plan_.steps[step].parts.size(), kUntimed);
    return seconds_;
  }
  void before_step(size_t /*step*/, const StepContext& /*context*/) override { watch_ = {}; }
  void after_step(size_t step, const StepContext& /*context*/) override {
    double rest = watch_.milliseconds();
    Times& times = times_[step];
    if (std::ranges::count(seconds_, kUntimed) == 0) {
      times.parts.resize(seconds_.size());
      for (size_t i = 0; i < seconds_.size(); ++i)
        rest -= times.parts[i].emplace_back(1e3 * seconds_[i]);
    }
    times.rest.push_back(std::max(rest, 0.0));
  }

  const Times& times(size_t step) const noexcept { return times_[step]; }

 private:
  static constexpr double kUntimed = -1;

  ExecutionImpl& execution_;
  const Plan& plan_;
  std::vector<Times> times_;
  std::vector<double> seconds_;
  Stopwatch watch_;
};

StepProfile describe(const Graph& graph, const Step& step) {
  StepProfile profile{.ops = source_operators(graph, step),
                      .kernel = step.name,
                      .fallback_reason = step.fallback_reason,
                      .bytes = step.packed_bytes};
  for (const int op : profile.ops) {
    profile.types.push_back(graph.operators[static_cast<size_t>(op)].type);
  }
  for (const NodeId id : step.nodes) profile.macs += node_macs(graph, graph.node(id));
  for (const std::vector<TensorId>* operands : {&step.inputs, &step.outputs}) {
    for (const TensorId id : *operands) {
      if (id != TensorId::none) profile.bytes += graph.info(id).byte_size();
    }
  }
  return profile;
}

/// One entry, or for a joined step one for each part and one for the rest.
std::vector<StepProfile> break_down(const Graph& graph, const Step& step,
                                    const StepTimer::Times& times) {
  std::vector<StepProfile> profiles;
  for (size_t i = 0; i < times.parts.size(); ++i) {
    profiles.push_back(describe(graph, step.parts[i]));
    profiles.back().median_ms = quantile(times.parts[i], 0.5);
  }
  const Step transfers{
      .name = "transfers and submit", .inputs = step.inputs, .outputs = step.outputs};
  profiles.push_back(describe(graph, times.parts.empty() ? step : transfers));
  profiles.back().median_ms = quantile(times.rest, 0.5);
  return profiles;
}

}  // namespace

std::vector<StepProfile> profile_steps(Execution& execution, size_t runs) {
  const Plan& plan = execution.impl().program().main_plan();
  StepTimer timer(execution.impl(), plan);
  for (size_t run = 0; run < runs; ++run) execution.run();

  std::vector<StepProfile> profiles;
  double total_ms = 0;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    for (StepProfile& profile : break_down(*plan.graph, plan.steps[i], timer.times(i))) {
      profile.backend = plan.backends[i] == nullptr ? "host" : plan.backends[i]->name();
      total_ms += profile.median_ms;
      profiles.push_back(std::move(profile));
    }
  }
  for (StepProfile& profile : profiles) {
    profile.share = total_ms > 0 ? profile.median_ms / total_ms : 0;
  }
  return profiles;
}

}  // namespace ferrule

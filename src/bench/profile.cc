#include "bench/profile.h"

#include <algorithm>
#include <utility>

#include <map>
#include <memory>
#include "bench/measure.h"
#include "runtime/execution_impl.h"

namespace ferrule {
namespace {

StepProfile describe(const Shapes& shapes, const Step& step, const Backend* backend) {
  const Graph& graph = shapes.graph();
  StepProfile profile{.ops = source_operators(graph, step),
                      .kernel = step.name,
                      .fallback_reason = step.fallback_reason,
                      .bytes = step.packed_bytes,
                      .backend = std::string(backend == nullptr ? "host" : backend->name())};
  for (const int op : profile.ops) {
    profile.types.push_back(graph.numbered_operators()[static_cast<size_t>(op)].type);
  }
  for (const NodeId id : step.nodes) profile.macs += node_macs(shapes, graph.node(id));
  for (const std::vector<TensorId>* operands : {&step.inputs, &step.outputs}) {
    for (const TensorId id : *operands) {
      if (id != TensorId::none) profile.bytes += shapes.byte_size(id);
    }
  }
  return profile;
}

/// Something that is timed, with its milliseconds in each run.
struct Timed {
  StepProfile profile;
  std::vector<double> samples;
};

struct TimedStep {
  /// Its samples are the step's time minus that of its parts.
  Timed whole;
  /// For a joined step. They have no samples when the device has no clock.
  std::vector<Timed> parts;
  StepProfile transfers;
};

/// Times each step of an execution's runs, from its construction to its destruction.
class StepTimer final : public StepObserver {
 public:
  explicit StepTimer(ExecutionImpl& execution) : execution_(execution) { execution_.observe(this); }
  ~StepTimer() override { execution_.observe(nullptr); }

  void before_plan(const Plan& plan, const Shapes& shapes) override {
    const auto [found, is_new] = first_steps_.try_emplace(plan.graph, steps_.size());
    first_ = found->second;
    for (size_t i = 0; is_new && i < plan.steps.size(); ++i) {
      const Step& step = plan.steps[i];
      const Step transfers{
          .name = "transfers and submit", .inputs = step.inputs, .outputs = step.outputs};
      TimedStep& timed = steps_.emplace_back(
          TimedStep{.whole = {describe(shapes, step, plan.backends[i])},
                    .transfers = describe(shapes, transfers, plan.backends[i])});
      for (const Step& part : step.parts)
        timed.parts.push_back({describe(shapes, part, plan.backends[i])});
    }
  }
  std::span<double> before_step(size_t step) override {
    seconds_.assign(steps_[first_ + step].parts.size(), kUntimed);
    watch_ = {};
    return seconds_;
  }
  void after_step(size_t step) override {
    double rest = watch_.milliseconds();
    TimedStep& timed = steps_[first_ + step];
    const bool has_clock = std::ranges::count(seconds_, kUntimed) == 0;
    for (size_t i = 0; has_clock && i < seconds_.size(); ++i)
      rest -= timed.parts[i].samples.emplace_back(1e3 * seconds_[i]);
    timed.whole.samples.push_back(std::max(rest, 0.0));
  }

  /// One entry for each step that ran, or for a joined step one for each part and one for the rest.
  std::vector<StepProfile> profiles() const {
    std::vector<StepProfile> all;
    const auto add = [&](const StepProfile& profile, std::span<const double> samples) {
      if (!samples.empty()) all.emplace_back(profile).median_ms = quantile(samples, 0.5);
    };
    for (const auto& [whole, parts, transfers] : steps_) {
      for (const Timed& part : parts) add(part.profile, part.samples);
      add(parts.empty() || parts[0].samples.empty() ? whole.profile : transfers, whole.samples);
    }
    return all;
  }

 private:
  static constexpr double kUntimed = -1;

  ExecutionImpl& execution_;
  /// The steps of all plans, in the order in which the runs met them.
  std::vector<TimedStep> steps_;
  /// By the graph of a plan, where its steps start.
  std::map<std::shared_ptr<const Graph>, size_t> first_steps_;
  size_t first_ = 0;
  std::vector<double> seconds_;
  Stopwatch watch_;
};

}  // namespace

std::vector<StepProfile> profile_steps(Execution& execution, size_t runs) {
  StepTimer timer(execution.impl());
  for (size_t run = 0; run < runs; ++run) execution.run();
  std::vector<StepProfile> profiles = timer.profiles();
  double total_ms = 0;
  for (const StepProfile& profile : profiles) total_ms += profile.median_ms;
  for (StepProfile& profile : profiles) {
    profile.share = total_ms > 0 ? profile.median_ms / total_ms : 0;
  }
  return profiles;
}

}  // namespace ferrule

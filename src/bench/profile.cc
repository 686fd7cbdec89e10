#include "bench/profile.h"

#include "bench/measure.h"
#include "runtime/execution_impl.h"

namespace ferrule {
namespace {

/// Observes an execution for as long as it lives.
class StepTimer final : public StepObserver {
 public:
  StepTimer(ExecutionImpl& execution, size_t steps, size_t runs)
      : execution_(execution), samples_(steps) {
    for (std::vector<double>& samples : samples_) samples.reserve(runs);
    execution_.observe(this);
  }
  ~StepTimer() override { execution_.observe(nullptr); }

  void before_step(size_t /*step*/, const StepContext& /*context*/) override { watch_ = {}; }
  void after_step(size_t step, const StepContext& /*context*/) override {
    samples_[step].push_back(watch_.milliseconds());
  }

  double median_ms(size_t step) const { return quantile(samples_[step], 0.5); }

 private:
  ExecutionImpl& execution_;
  std::vector<std::vector<double>> samples_;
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

}  // namespace

std::vector<StepProfile> profile_steps(Execution& execution, size_t runs) {
  const Plan& plan = execution.impl().program().main_plan();
  StepTimer timer(execution.impl(), plan.steps.size(), runs);
  for (size_t run = 0; run < runs; ++run) execution.run();

  std::vector<StepProfile> profiles;
  double total_ms = 0;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    profiles.push_back(describe(*plan.graph, plan.steps[step]));
    total_ms += profiles.back().median_ms = timer.median_ms(step);
  }
  for (StepProfile& profile : profiles) {
    profile.share = total_ms > 0 ? profile.median_ms / total_ms : 0;
  }
  return profiles;
}

}  // namespace ferrule

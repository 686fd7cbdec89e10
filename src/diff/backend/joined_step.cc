#include "diff/backend/joined_step.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "diff/backend/run_alone.h"

namespace ferrule::verify {
namespace {

/// Every tensor of `joined`, as its parts give it one by one.
LiveTensors run_parts(const Step& joined, const LiveTensors& values) {
  LiveTensors results(values.graph());
  for (const TensorId id : joined.inputs) {
    if (id != TensorId::none && !values.graph().tensor(id).constant) results.put(id, values[id]);
  }
  for (const Step& part : joined.parts) results.put(part.outputs, run_alone(part, results).outputs);
  return results;
}

/// The results of parts [0, last] that are still needed after them. Sorted.
std::vector<TensorId> live_after(const Step& joined, size_t last) {
  std::set<TensorId> needed(joined.outputs.begin(), joined.outputs.end());
  for (const Step& part : std::span(joined.parts).subspan(last + 1)) {
    needed.insert(part.inputs.begin(), part.inputs.end());
  }
  std::vector<TensorId> live;
  for (const Step& part : std::span(joined.parts).first(last + 1)) {
    std::ranges::copy_if(part.outputs, std::back_inserter(live),
                         [&](TensorId id) { return needed.contains(id); });
  }
  std::ranges::sort(live);
  return live;
}

/// Runs the step of `probe` that stands for `joined`, and checks the tensors that `probe` keeps.
CheckResult check_probe(const Plan& probe, const Step& joined, const LiveTensors& expected) {
  CheckResult outcome;
  const auto step = std::ranges::find(probe.steps, joined.nodes, &Step::nodes);
  if (step == probe.steps.end()) return outcome;
  const IsolatedRun run = run_alone(*step, expected);
  for (size_t i = 0; i < step->outputs.size(); ++i) {
    const TensorId id = step->outputs[i];
    if (!std::ranges::binary_search(probe.options.keep, id)) continue;
    outcome.merge(check_tensor(probe.graph->tensor(id), expected[id], run.outputs[i]));
  }
  return outcome;
}

}  // namespace

std::optional<Fault> locate_joined_fault(Compiler& compiler, const Plan& plan, const Step& joined,
                                         const LiveTensors& values) {
  const Graph& graph = values.graph();
  const LiveTensors expected = run_parts(joined, values);
  std::optional<Fault> fault;
  for (size_t low = 0, high = joined.parts.size(); low < high;) {
    const size_t middle = low + (high - low) / 2;
    StepOptions options = plan.options;
    options.keep = live_after(joined, middle);
    CheckResult outcome = check_probe(*compiler.replan(plan, options), joined, expected);
    if (!outcome.failed()) {
      low = middle + 1;
      continue;
    }
    high = middle;
    const std::vector<int> ops = source_operators(graph, joined.parts[middle]);
    fault = {DiffCause::memory, ops,
             name_of(graph, ops) +
                 " gives another result in the device's single submit than alone: "
                 "a barrier is missing, or its tensors overlap.",
             std::move(outcome)};
  }
  return fault;
}

}  // namespace ferrule::verify

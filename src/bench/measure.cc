#include "bench/measure.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "base/fail.h"
#include "compiler/program_impl.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "runtime/execution_impl.h"

namespace ferrule {

double quantile(std::span<const double> samples, double fraction) {
  std::vector<double> values(samples.begin(), samples.end());
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<ptrdiff_t>(position);
  std::nth_element(values.begin(), below, values.end());
  if (below + 1 == values.end()) return *below;
  const double above = *std::min_element(below + 1, values.end());
  return std::lerp(*below, above, position - std::floor(position));
}

void set_inputs(Execution& execution, std::span<const Tensor> inputs) {
  if (const size_t count = execution.impl().program().inputs().size(); inputs.size() != count) {
    fail(ErrorCode::invalid_input, "the model takes {} inputs, and was given {}", count,
         inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) execution.set_input(static_cast<int>(i), inputs[i]);
}

int64_t node_macs(const Shapes& shapes, const Node& node) {
  return is_dynamic(shapes.graph(), node) ? 0 : macs(node.op, NodeOperands(shapes, node).view());
}

std::vector<FallbackOperator> list_fallbacks(const Program& program) {
  const Graph& graph = program.impl().source_graph();
  std::vector<FallbackOperator> list;
  for (const auto& [op, backend, reason] : program.impl().fallbacks()) {
    list.push_back({op, graph.operators[static_cast<size_t>(op)].type, backend, reason});
  }
  return list;
}

bool uses_software_gpu(const Program& program) {
  const auto is_software = [](const Backend* backend) {
    return backend != nullptr && backend->target().ends_with("(software)");
  };
  return is_software(&program.impl().backend()) ||
         std::ranges::any_of(program.impl().main_plan().backends, is_software);
}

}  // namespace ferrule

#include "work.h"

#include <algorithm>

#include "graph/node_operands.h"
#include "ops/spatial/pool.h"

namespace ferrule::fuzzing {
namespace {

/// Computing or moving one element takes about as long as this many multiply-accumulates.
constexpr double kWorkPerElement = 8;

double elements_of(std::span<const TensorInfo* const> tensors) {
  double count = 0;
  for (const TensorInfo* info : tensors) {
    if (info != nullptr) count += static_cast<double>(info->shape.element_count());
  }
  return count;
}

}  // namespace

double work_in(const Graph& graph, size_t max_memory) {
  double work = 0;
  for (const Node& node : graph.nodes) {
    const auto is_too_large = [&](TensorId id) { return graph.info(id).byte_size() > max_memory; };
    if (std::ranges::any_of(node.outputs, is_too_large)) continue;
    const NodeOperands operands(graph, node);
    const double read = elements_of(operands.view().inputs);
    const double written = elements_of(operands.view().outputs);
    work += kWorkPerElement * written;
    // A pool multiplies nothing, and its window may cover the whole image.
    if (node.op.is<ops::Pool>()) work += read * written / 64;
    const auto is_dynamic = [&](TensorId id) { return graph.tensor(id).dynamic; };
    if (std::ranges::none_of(node.outputs, is_dynamic)) {
      work += static_cast<double>(macs(node.op, operands.view()));
    }
  }
  return work;
}

}  // namespace ferrule::fuzzing

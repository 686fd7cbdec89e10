#include "backends/cpu/reduction/axes.h"

#include <bit>

#include "backends/cpu/core/scaling.h"
#include "graph/node_operands.h"
#include "ops/reduction/reduce.h"
#include "tensor/convert.h"

namespace ferrule::cpu {

std::optional<AxisRange> reduced_range(const Graph& graph, const Node& node) {
  const ConstantValue& axes = graph.tensor(node.inputs[1]).constant;
  const int rank = graph.info(node.inputs[0]).shape.rank();
  if (!axes || rank == 0) return {};
  uint32_t mask = 0;
  for (const double axis : stored_values(*axes))
    mask |= 1U << (static_cast<int>(axis) + rank) % rank;
  if (mask == 0) return {};
  const int first = std::countr_zero(mask);
  const int last = first + std::popcount(mask);
  return mask >> last == 0 ? std::optional(AxisRange{first, last}) : std::nullopt;
}

bool reduces_as_pool(const Graph& graph, const Node& node) {
  using enum ops::ReduceKind;
  const auto* reduce = node.op.as<ops::Reduce>();
  if (reduce == nullptr) return false;
  const TensorInfo& input = graph.info(node.inputs[0]);
  const bool has_kernel =
      input.dtype == DType::float32
          ? reduce->kind != prod
          : is_bytes(input) && (reduce->kind == max || reduce->kind == mean || reduce->kind == sum);
  const std::optional<AxisRange> axes = reduced_range(graph, node);
  return has_kernel && axes && reduced_sizes(input.shape, *axes).columns > 1;
}

ops::FixedMultiplier reduction_multiplier(const Graph& graph, const Node& node, int64_t count) {
  return node.op.get<ops::Reduce>().multiplier(NodeOperands(graph, node).view(), count);
}

}  // namespace ferrule::cpu

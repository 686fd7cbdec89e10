#include "backends/vulkan/steps/reduction.h"

#include <algorithm>
#include <bit>

#include "backends/vulkan/steps/copy.h"
#include "backends/vulkan/steps/step_maker.h"
#include "base/arithmetic.h"
#include "graph/node_operands.h"
#include "ops/reduction/reduce.h"

namespace ferrule::vulkan {
namespace {

/// A lane is one of the invocations that share a result. With fewer values than this each, lanes
/// spend most of their time on combining their results.
constexpr int64_t kLeastPerLane = 4;

int lanes_for(const ReduceParameters& p) {
  // Up to eight neighbouring quads, a whole cache line, are read together.
  const int spacing = power_of_2_within(divide_up(p.inner, 4), 8);
  return power_of_2_within(divide_up(p.dimension, p.parts) / kLeastPerLane, kGroupSize / spacing);
}

int64_t groups_of(const ReduceParameters& p) {
  return groups_for(int64_t{p.outer} * p.parts * divide_up(p.inner, 4) * lanes_for(p));
}

void dispatch_pass(StepBuilder& builder, Reduction pass, const Operand& to, const Operand& from) {
  ReduceParameters& p = pass.parameters;
  p.part_length = divide_up(p.dimension, p.parts);
  p.lanes = lanes_for(p);
  const bool aligned = p.inner % 4 == 0 && builder.keeps_alignment();
  builder.dispatch({{"reduce", pass.quantized},
                    {flag(aligned), pass.operation, flag(pass.rescales), flag(pass.of_magnitudes)},
                    {to, from},
                    parameter_bytes(p),
                    groups_of(p),
                    divide_up(p.part_length, p.lanes)});
}

uint32_t axes_of(const Graph& graph, const Node& node) {
  return ops::reduced_axes(constant_input(graph, node, 1)->values<int32_t>(),
                           graph.info(node.inputs[0]).shape.rank());
}

Refusal refuse_reduce(const Candidate& candidate) {
  using enum ops::ReduceKind;
  const ops::ReduceKind kind = candidate.node.op.get<ops::Reduce>().kind;
  const bool floats = candidate.output().dtype == DType::float32;
  if (!candidate.is_float_or_8_bit(1) || floats == candidate.output().is_quantized()) {
    return candidate.refuse_types();
  }
  if (kind != sum && kind != mean && kind != max && kind != min) {
    return "no shader computes this reduction";
  }
  if (!candidate.has_constants_from(1)) return "its axes are known only at run time";
  if (floats) return std::nullopt;
  const Dims dims = candidate.graph.dims(candidate.node.inputs[0]);
  Dim terms = 1;
  for (int axis = 0; axis < dims.rank(); ++axis) {
    if ((axes_of(candidate.graph, candidate.node) >> axis & 1U) != 0) terms = terms * dims[axis];
  }
  if (guard_less(kMostTerms, terms)) {
    return "its sums could overflow 32 bits";
  }
  return std::nullopt;
}

/// Sets `outer`, `dimension` and `inner` in `p`, and returns the input in that shape. If the
/// reduced axes are not adjacent, a copy brings them together first.
Operand gather_axes(StepBuilder& builder, const Node& node, ReduceParameters& p) {
  const Shape& shape = builder.info(node.inputs[0]).shape;
  const uint32_t axes = axes_of(builder.graph(), node);
  std::vector<Loop> outer;
  std::vector<Loop> reduced;
  std::vector<Loop> inner;
  bool scattered = false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool is_reduced = (axes >> axis & 1U) != 0;
    scattered |= is_reduced && !inner.empty();
    std::vector<Loop>& kept = reduced.empty() ? outer : inner;
    (is_reduced ? reduced : kept).push_back({shape[axis], shape.strides()[axis]});
  }
  std::vector<Loop> nest;
  const auto append = [&](const std::vector<Loop>& loops) {
    int count = 1;
    for (const Loop& loop : loops) count *= narrow(nest.emplace_back(loop).dimension);
    return count;
  };
  p.outer = append(outer);
  p.dimension = p.count = append(reduced);
  p.inner = append(inner);
  const Operand input = builder.input(node.inputs[0]);
  return scattered ? copy_to_temporary(builder, input, nest) : input;
}

std::string make_reduce(StepBuilder& builder, const Node& node) {
  const auto& reduce = node.op.get<ops::Reduce>();
  const TensorInfo& output = builder.info(node.outputs[0]);
  Reduction reduction{{.limits = no_limits()}, kAdd, output.dtype != DType::float32};
  reduction.varies = !builder.is_fixed(node.inputs[0]);
  ReduceParameters& p = reduction.parameters;
  const Operand input = gather_axes(builder, node, p);
  if (reduce.kind == ops::ReduceKind::max || reduce.kind == ops::ReduceKind::min) {
    reduction.operation = reduce.kind == ops::ReduceKind::max ? kMaximum : kMinimum;
  } else if (reduction.quantized) {
    reduction.rescales = true;
    p.limits = limits_of(Activation::none, output);
    p.multiplier =
        multiplier_of(reduce.multiplier(NodeOperands(builder.graph(), node).view(), p.count));
    p.a_zero = builder.info(node.inputs[0]).quantization.zero_point();
  } else if (reduce.kind == ops::ReduceKind::mean) {
    reduction.operation = kAverage;
  }
  dispatch_reduction(builder, reduction, builder.output(node.outputs[0]), input);
  return "reduce";
}

}  // namespace

int power_of_2_within(int64_t wanted, int most) {
  return static_cast<int>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, most))));
}

Reduction row_reduction(int operation, int64_t rows, int64_t length) {
  return {{.limits = no_limits(), .outer = narrow(rows), .dimension = narrow(length), .inner = 1},
          operation};
}

void dispatch_reduction(StepBuilder& builder, Reduction reduction, const Operand& to,
                        Operand from) {
  ReduceParameters& p = reduction.parameters;
  p.parts = 1;
  // Two passes where one would leave most of the device idle, or would loop for too long.
  const int64_t worth = p.dimension / (lanes_for(p) * 4 * kLeastPerLane);
  const int64_t parts = std::max(std::min(builder.tuning().busy_groups / groups_of(p), worth),
                                 int64_t{divide_up(p.dimension, lanes_for(p) * kMostTurns)});
  if (parts > 1 || reduction.varies) {
    Reduction first = reduction;
    if (reduction.operation == kAverage) first.operation = kAdd;
    first.rescales = false;
    first.parameters.limits = no_limits();
    first.parameters.parts = narrow(parts);
    const Operand partial = builder.temporary(p.outer * parts * p.inner);
    dispatch_pass(builder, first, partial, from);
    from = partial;
    p.dimension = narrow(parts);
    p.a_zero = 0;
  }
  dispatch_pass(builder, reduction, to, from);
}

const StepMaker kReductions = {[](const Op& op) { return op.is<ops::Reduce>(); }, refuse_reduce,
                               make_reduce};

}  // namespace ferrule::vulkan

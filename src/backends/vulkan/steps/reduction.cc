// Reductions, pools and softmax.
#include <algorithm>
#include <bit>

#include "backends/vulkan/steps/copy.h"
#include "backends/vulkan/steps/step_maker.h"
#include "base/arithmetic.h"
#include "graph/node_operands.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/spatial/pool.h"

namespace ferrule::vulkan {
namespace {

/// The most 8-bit values whose sum surely fits an int32.
constexpr int64_t kMostTerms = 1 << 22;
/// A lane is one of the invocations that share a result. With fewer values than this each, lanes
/// spend most of their time on combining their results.
constexpr int64_t kLeastPerLane = 4;

int power_of_2_within(int64_t wanted, int most) {
  return static_cast<int>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, most))));
}

/// A job for reduce.comp, without its parts and lanes.
struct Reduction {
  ReduceParameters parameters;
  int operation;
  bool quantized;
  bool rescales = false;
};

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
  builder.dispatch({Shader::reduce,
                    pass.quantized,
                    {flag(p.inner % 4 == 0), pass.operation, flag(pass.rescales)},
                    {to, from},
                    parameter_bytes(p),
                    groups_of(p)});
}

/// Reduces in two passes where one would leave most of the device idle.
void dispatch_reduction(StepBuilder& builder, Reduction reduction, const Operand& to,
                        Operand from) {
  ReduceParameters& p = reduction.parameters;
  p.parts = 1;
  const int64_t parts = std::min(builder.tuning().busy_groups / groups_of(p),
                                 p.dimension / (lanes_for(p) * 4 * kLeastPerLane));
  if (parts > 1) {
    Reduction first{p, reduction.operation == kAverage ? kAdd : reduction.operation,
                    reduction.quantized};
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
  const int64_t terms =
      candidate.input(0).shape.element_count() / candidate.output().shape.element_count();
  if (!floats && terms > kMostTerms) {
    return "its sums could overflow 32 bits";
  }
  return std::nullopt;
}

/// Sets `outer`, `dimension` and `inner` in `p`, and returns the input in that shape. If the
/// reduced axes are not adjacent, a copy brings them together first.
Operand gather_axes(StepBuilder& builder, const Node& node, ReduceParameters& p) {
  const Shape& shape = builder.info(node.inputs[0]).shape;
  const uint32_t axes =
      ops::reduced_axes(constant_input(builder.graph(), node, 1)->values<int32_t>(), shape.rank());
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

ops::WindowGeometry geometry_of(const Graph& graph, const Node& node) {
  const auto& pool = node.op.get<ops::Pool>();
  return pool.window.place(graph.info(node.inputs[0]).shape, pool.size.height, pool.size.width);
}

Refusal refuse_pool(const Candidate& candidate) {
  const ops::PoolKind kind = candidate.node.op.get<ops::Pool>().kind;
  if (!candidate.is_float_or_8_bit(1)) return candidate.refuse_types();
  if (kind != ops::PoolKind::average && kind != ops::PoolKind::max) {
    return "no shader computes this kind of pool";
  }
  const ops::WindowGeometry geometry = geometry_of(candidate.graph, candidate.node);
  if (!fits_shader_integers(geometry) || geometry.y.kernel * geometry.x.kernel > kMostTerms) {
    return "its window is too large for a shader's integers";
  }
  return std::nullopt;
}

bool spans_image(const ops::WindowAxis& axis) {
  return axis.output == 1 && axis.taps_inside(0).size() == axis.input;
}

std::string make_pool(StepBuilder& builder, const Node& node) {
  const auto& pool = node.op.get<ops::Pool>();
  const Shape& image = builder.info(node.inputs[0]).shape;
  const TensorInfo& output = builder.info(node.outputs[0]);
  const ops::WindowGeometry geometry = geometry_of(builder.graph(), node);
  const Limits limits = stored_limits_of(pool.activation, output);
  const int operation = pool.kind == ops::PoolKind::max ? kMaximum : kAverage;
  const bool quantized = output.dtype != DType::float32;
  const Operand from = builder.input(node.inputs[0]);
  const Operand to = builder.output(node.outputs[0]);
  if (spans_image(geometry.y) && spans_image(geometry.x)) {
    const int pixels = narrow(image[1] * image[2]);
    const ReduceParameters parameters{.limits = limits,
                                      .outer = narrow(image[0]),
                                      .dimension = pixels,
                                      .inner = narrow(image[3]),
                                      .count = pixels};
    dispatch_reduction(builder, {parameters, operation, quantized}, to, from);
    return "global pool";
  }
  builder.dispatch({Shader::pool,
                    quantized,
                    {flag(image[3] % 4 == 0), operation},
                    {to, from},
                    parameter_bytes(PoolParameters{window_parameters(geometry), limits,
                                                   narrow(image[0]), narrow(image[3])}),
                    groups_for(output.shape.product(0, 3) * divide_up(image[3], 4))});
  return "pool";
}

Refusal refuse_softmax(const Candidate& candidate) {
  if (candidate.input(0).dtype != DType::float32) return candidate.refuse_types();
  return std::nullopt;
}

std::string make_softmax(StepBuilder& builder, const Node& node) {
  const Shape& shape = builder.info(node.inputs[0]).shape;
  const auto* softmax = node.op.as<ops::Softmax>();
  const SoftmaxParameters p{.rows = narrow(shape.element_count() / shape.back()),
                            .dimension = narrow(shape.back()),
                            .lanes = power_of_2_within(shape.back() / 8, kGroupSize),
                            .beta = softmax != nullptr ? softmax->beta : 1};
  builder.dispatch({.shader = Shader::softmax,
                    .options = {flag(p.dimension % 4 == 0), flag(softmax == nullptr)},
                    .operands = {builder.output(node.outputs[0]), builder.input(node.inputs[0])},
                    .parameters = parameter_bytes(p),
                    .groups = groups_for(int64_t{p.rows} * p.lanes)});
  return "softmax";
}

}  // namespace

const StepMaker kReductions = {[](const Op& op) { return op.is<ops::Reduce>(); }, refuse_reduce,
                               make_reduce};
const StepMaker kPools = {[](const Op& op) { return op.is<ops::Pool>(); }, refuse_pool, make_pool};
const StepMaker kSoftmaxes = {[](const Op& op) { return op.is<ops::Softmax, ops::LogSoftmax>(); },
                              refuse_softmax, make_softmax};

}  // namespace ferrule::vulkan

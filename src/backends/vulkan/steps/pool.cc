// Max and average pools.
#include "ops/spatial/pool.h"

#include <algorithm>

#include "backends/vulkan/steps/reduction.h"
#include "backends/vulkan/steps/step_maker.h"
#include "base/arithmetic.h"

namespace ferrule::vulkan {
namespace {

ops::WindowGeometry geometry_of(const Graph& graph, const Node& node) {
  const auto& pool = node.op.get<ops::Pool>();
  return pool.window.place(graph.info(node.inputs[0]).shape, pool.size.height, pool.size.width);
}

/// Whether the pool is global in every call.
bool spans_image(const Graph& graph, const Node& node) {
  const auto spans = [](const ops::WindowAxis& axis) {
    return axis.output == 1 && axis.taps_inside(0).size() == axis.input;
  };
  const Dims image = graph.dims(node.inputs[0]);
  const ops::WindowGeometry geometry = geometry_of(graph, node);
  return image[1].is_constant() && image[2].is_constant() && spans(geometry.y) && spans(geometry.x);
}

bool takes_two_passes(const ops::WindowGeometry& geometry) {
  return geometry.y.kernel * geometry.x.kernel > kMostTurns;
}

/// Pools along the rows alone, into words.
Operand pool_rows(StepBuilder& builder, Dispatch dispatch, PoolParameters p) {
  p.slide.out_height = p.slide.height;
  p.slide.kernel_height = p.slide.stride_y = 1;
  p.slide.pad_top = 0;
  p.limits = no_limits();
  const int64_t pixels = int64_t{p.images} * p.slide.height * p.slide.out_width;
  Operand rows = dispatch.operands[0] = builder.temporary(pixels * p.channels);
  if (dispatch.options[1] == kAverage) dispatch.options[1] = kAdd;
  dispatch.parameters = parameter_bytes(p);
  dispatch.groups = groups_for(pixels * divide_up(p.channels, 4));
  dispatch.turns = p.slide.kernel_width;
  builder.dispatch(std::move(dispatch));
  return rows;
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
  if (spans_image(candidate.graph, candidate.node)) return std::nullopt;
  if (std::max(geometry.y.kernel, geometry.x.kernel) > kMostTurns) {
    return "its window is too long for a shader's loops";
  }
  const Dims image = candidate.graph.dims(candidate.node.inputs[0]);
  const Dim columns = candidate.graph.dims(candidate.node.outputs[0])[2];
  if (takes_two_passes(geometry) &&
      !candidate.can_bind(image[0] * image[1] * columns * image[3] * 4)) {
    return "its pooled rows are too large to bind";
  }
  return std::nullopt;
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
  if (builder.is_fixed(node.inputs[0], 1, 3) && spans_image(builder.graph(), node)) {
    const int pixels = narrow(image[1] * image[2]);
    const ReduceParameters parameters{.limits = limits,
                                      .outer = narrow(image[0]),
                                      .dimension = pixels,
                                      .inner = narrow(image[3]),
                                      .count = pixels};
    dispatch_reduction(builder,
                       {.parameters = parameters,
                        .operation = operation,
                        .quantized = quantized,
                        .varies = !builder.is_fixed(node.inputs[0])},
                       to, from);
    return "global pool";
  }
  const PoolParameters p{window_parameters(geometry), limits, narrow(image[0]), narrow(image[3])};
  Dispatch dispatch{{"pool", quantized},
                    {flag(builder.has_whole_quads(node.inputs[0])), operation},
                    {to, from},
                    parameter_bytes(p),
                    groups_for(output.shape.product(0, 3) * divide_up(image[3], 4)),
                    geometry.y.kernel * geometry.x.kernel};
  if (takes_two_passes(geometry)) {
    dispatch.operands[1] = pool_rows(builder, dispatch, p);
    dispatch.options.push_back(flag(true));
    dispatch.turns = geometry.y.kernel;
  }
  builder.dispatch(std::move(dispatch));
  return "pool";
}

}  // namespace

const StepMaker kPools = {[](const Op& op) { return op.is<ops::Pool>(); }, refuse_pool, make_pool};

}  // namespace ferrule::vulkan

// Steps for convolutions. Those with one input channel per output use depthwise.comp, and all
// others are matrix products.
#include <algorithm>

#include "backends/vulkan/steps/gemm.h"
#include "backends/vulkan/steps/step_maker.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/movement/pad.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::vulkan {
namespace {

/// What Conv, DepthwiseConv and TransposeConv have in common.
struct Convolution {
  TensorId image = TensorId::none;
  /// For a transposed convolution too, `input` is the image and `output` the result.
  ops::WindowGeometry geometry;
  FilterView view;
  Scaling scaling;
  Activation activation = Activation::none;
  size_t bias_input = 2;
  bool transposed = false;

  bool is_depthwise() const { return !view.pads_depth; }
};

FilterView grouped_view(const Shape& filter, int64_t groups) {
  const int64_t taps = filter[1] * filter[2];
  const int64_t depth = filter[3];
  const int64_t columns = filter[0] / groups;
  return {{groups, columns * taps * depth}, {taps, depth}, {depth, 1}, {columns, taps * depth}};
}

Convolution examine_convolution(const Graph& graph, const Node& node) {
  const Shape& image = graph.info(node.inputs[0]).shape;
  const Shape& filter = graph.info(node.inputs[1]).shape;
  const int64_t taps = filter[1] * filter[2];
  const auto common = [&](const auto& layer, const ops::WindowGeometry& geometry,
                          const FilterView& view) {
    return Convolution{node.inputs[0], geometry, view, scaling_of(graph, node, layer),
                       layer.activation};
  };
  if (const auto* layer = node.op.as<ops::DepthwiseConv>()) {
    return common(*layer, layer->window.place(image, filter[1], filter[2]),
                  {.taps = {taps, filter[3]}, .columns = {filter[3], 1}, .pads_depth = false});
  }
  const int64_t groups = image[3] / filter[3];
  if (const auto* layer = node.op.as<ops::Conv>()) {
    const FilterView by_channel{
        .taps = {taps, 1}, .columns = {filter[0], taps}, .pads_depth = false};
    return common(*layer, layer->window.place(image, filter[1], filter[2]),
                  filter[3] == 1 && groups > 1 ? by_channel : grouped_view(filter, groups));
  }
  const auto& layer = node.op.get<ops::TransposeConv>();
  Convolution result =
      common(layer, layer.geometry(NodeOperands(graph, node).view()), grouped_view(filter, groups));
  std::swap(result.geometry.y.input, result.geometry.y.output);
  std::swap(result.geometry.x.input, result.geometry.x.output);
  result.bias_input = 3;
  result.transposed = true;
  return result;
}

Refusal refuse_convolution(const Candidate& candidate) {
  if (Refusal reason = refuse_layer_types(candidate)) return reason;
  if (!candidate.has_constants_from(1)) return "its filter, bias or shape is not a constant";
  const Convolution convolution = examine_convolution(candidate.graph, candidate.node);
  const auto bias = constant_input(candidate.graph, candidate.node, convolution.bias_input);
  if (bias && dtype_size(bias->dtype()) != 4) return "its bias has 64 bits";
  if (!fits_shader_integers(convolution.geometry)) {
    return "its window's positions are too large for a shader's integers";
  }
  const FilterView& view = convolution.view;
  if (convolution.is_depthwise() && view.taps.count > kMostTurns) {
    return "its window is too long for a shader's loops";
  }
  if (Refusal reason = refuse_long_sums(candidate, view.taps.count * view.packed_depth() / 4))
    return reason;
  return refuse_filter(candidate, view, convolution.scaling);
}

/// Fuses a Pad node that was left for this convolution, by widening the window's padding.
void fuse_pad(StepBuilder& builder, Convolution& convolution) {
  const NodeId pad = builder.free_producer(convolution.image);
  if (pad == NodeId::none) return;
  builder.claim(pad);
  convolution.image = builder.node(pad).inputs[0];
  const std::vector<int64_t> amounts = constant_integers(builder.graph(), builder.node(pad), 1);
  const Shape& shape = builder.info(convolution.image).shape;
  auto& [y, x] = convolution.geometry;
  y.input = shape[1];
  x.input = shape[2];
  y.pad_before += amounts[2];
  x.pad_before += amounts[4];
}

std::string make_depthwise(StepBuilder& builder, const Convolution& convolution,
                           const Weights& weights, const Epilogue& epilogue) {
  const TensorInfo& image = builder.info(convolution.image);
  const auto& [y, x] = convolution.geometry;
  const int64_t channels = convolution.view.columns.count;
  const Operand input = builder.input(convolution.image);
  const EpilogueArguments finish(builder, weights, epilogue, channels % 4 == 0);
  const DepthwiseParameters parameters{.slide = window_parameters(convolution.geometry),
                                       .finish = finish.parameters,
                                       .images = narrow(image.shape[0]),
                                       .channels = narrow(channels),
                                       .multiplier = narrow(channels / image.shape[3]),
                                       .a_zero = image.quantization.zero_point(),
                                       .b_zero = weights.zero};
  const bool aligned = channels % 4 == 0 && parameters.multiplier == 1;
  const bool usual = aligned && x.dilation == 1 && x.stride <= 2 && x.kernel <= 7;
  std::vector<int32_t> options = finish.options;
  options.insert(options.end(),
                 {flag(aligned), usual ? narrow(x.kernel) : 0, usual ? narrow(x.stride) : 1});
  builder.dispatch({{"depthwise", image.dtype != DType::float32},
                    options,
                    {finish.result, input, weights.operand, finish.residual},
                    parameter_bytes(parameters),
                    groups_for(image.shape[0] * y.output * divide_up(x.output, kDepthwisePixels) *
                               divide_up(channels, 4)),
                    2 * y.kernel * x.kernel});
  return fmt::format("depthwise {}x{}{}", y.kernel, x.kernel, epilogue.suffix);
}

bool is_pointwise(const ops::WindowAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.input == axis.output;
}

std::string make_convolution(StepBuilder& builder, const Node& node) {
  Convolution convolution = examine_convolution(builder.graph(), node);
  fuse_pad(builder, convolution);
  const Epilogue epilogue =
      fuse_epilogue(builder, node, convolution.activation,
                    constant_input(builder.graph(), node, convolution.bias_input));
  const FilterView& view = convolution.view;
  const Weights weights = pack_filter(builder, node, view, epilogue, convolution.scaling);
  if (convolution.is_depthwise()) return make_depthwise(builder, convolution, weights, epilogue);

  const TensorInfo& image = builder.info(convolution.image);
  const Shape& result = builder.info(epilogue.result).shape;
  Product product{
      .parameters = {.slide = window_parameters(convolution.geometry),
                     .batches = narrow(view.batches.count),
                     .rows = narrow(result.product(0, 3)),
                     .a_pitch = narrow(image.shape[3]),
                     .a_batch = narrow(view.depth.count),
                     .a_zero = image.quantization.zero_point(),
                     .out_pitch = narrow(result[3]),
                     .out_batch = narrow(view.columns.count)},
      .a = builder.input(convolution.image),
      .b = weights,
      .has_fixed_rows = builder.is_fixed(convolution.image) && builder.is_fixed(epilogue.result)};
  describe_packed(view, product.parameters);
  quantize_rows(builder, node, product, image.shape.product(1, 4), result.product(1, 4));
  if (!is_pointwise(convolution.geometry.y) || !is_pointwise(convolution.geometry.x)) {
    product.rows_kind = convolution.transposed ? kTransposedWindowRows : kWindowRows;
  }
  return (convolution.transposed ? "transpose-conv " : "conv ") +
         dispatch_product(builder, product, epilogue);
}

}  // namespace

const StepMaker kConvolutions = {
    [](const Op& op) { return op.is<ops::Conv, ops::DepthwiseConv, ops::TransposeConv>(); },
    refuse_convolution, make_convolution};

bool is_fused_pad(const StepBuilder& builder, NodeId id) {
  if (builder.as<ops::Pad>(id) == nullptr) return false;
  const Node& pad = builder.node(id);
  const NodeId reader = builder.sole_reader(pad.outputs[0]);
  if (reader == NodeId::none || !builder.node(reader).op.is<ops::Conv, ops::DepthwiseConv>()) {
    return false;
  }
  if (!builder.graph().tensor(pad.inputs[1]).constant) return false;
  const TensorInfo& from = builder.info(pad.inputs[0]);
  const TensorInfo& to = builder.info(pad.outputs[0]);
  const auto value = constant_input(builder.graph(), pad, 2);
  const bool pads_with_zero =
      !value || (value->dtype() == DType::float32 && value->values<float>()[0] == 0);
  // A dynamic-range layer rounds a value by its place in the image.
  const bool is_dynamic = from.dtype == DType::float32 &&
                          builder.info(builder.node(reader).inputs[1]).dtype != from.dtype;
  return pads_with_zero && !is_dynamic && from.quantization == to.quantization &&
         from.shape[0] == to.shape[0] && from.shape[3] == to.shape[3];
}

}  // namespace ferrule::vulkan

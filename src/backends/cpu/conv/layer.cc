#include "backends/cpu/conv/layer.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/core/scaling.h"
#include "backends/cpu/elementwise/estimate.h"
#include "base/fail.h"
#include "kernels/elementwise/convert.h"
#include "ops/elementwise/binary.h"
#include "ops/linear/matmul.h"
#include "ops/spatial/conv.h"

namespace ferrule::cpu {
namespace {

Activation activation_of(const Node& node) {
  if (const auto* conv = node.op.as<ops::Conv>()) return conv->activation;
  if (const auto* depthwise = node.op.as<ops::DepthwiseConv>()) return depthwise->activation;
  return node.op.get<ops::FullyConnected>().activation;
}

/// Fuses the Pad node before the layer if it pads with zeros, as a convolution itself does.
void claim_zero_pad(StepBuilder& builder, Step& step, Layer& layer) {
  const std::optional<PadAmounts> pad = image_pad_before(builder, layer.input);
  if (!pad || !pad->is_zero) return;

  builder.claim(step, pad->node);
  layer.pad = pad;
  layer.input = pad->input;
  layer.geometry = geometry_of(builder.graph(), *layer.node, pad);
}

/// Fuses a multiplication `image * gate` that produces the layer's input, where the gate has the
/// shape [N, 1, 1, C].
void claim_gate(StepBuilder& builder, Step& step, Layer& layer) {
  const NodeId id = builder.private_producer(layer.input);
  const auto* product = builder.as<ops::Binary>(id);
  if (product == nullptr || product->kind != ops::BinaryKind::mul) return;
  const Node& node = builder.node(id);
  const Shape& image = builder.info(layer.input).shape;
  const Shape gate{image[0], 1, 1, image[3]};
  for (const size_t side : {0, 1}) {
    if (image == gate || builder.info(node.inputs[side]).shape != gate ||
        builder.info(node.inputs[1 - side]).shape != image) {
      continue;
    }
    layer.gate = {binary_map(builder.isa(), builder.graph(), node).value(),
                  add_input(step, node.inputs[side]), side == 0};
    prefer_estimate(layer.gate->multiply, static_cast<size_t>(image.element_count()));
    layer.input = node.inputs[1 - side];
    builder.claim(step, id);
    return;
  }
}

/// Whether `pad` only appends channels of zeros, as a shortcut does where a network widens.
bool only_appends_channels(const PadAmounts& pad) {
  const auto is_zero = [](int64_t amount) { return amount == 0; };
  return pad.is_zero && pad.after.rank() > 0 && std::ranges::all_of(pad.before, is_zero) &&
         std::all_of(pad.after.begin(), pad.after.end() - 1, is_zero);
}

void claim_residual(StepBuilder& builder, Step& step, Layer& layer) {
  const NodeId id = builder.sole_reader(layer.output);
  const auto* sum = builder.as<ops::Binary>(id);
  const TensorInfo& output = builder.info(layer.output);
  if (sum == nullptr || sum->kind != ops::BinaryKind::add || output.dtype != DType::float32 ||
      std::isfinite(layer.stage.min) || std::isfinite(layer.stage.max)) {
    return;
  }
  const Node& node = builder.node(id);
  TensorId other = node.inputs[node.inputs[0] == layer.output ? 1 : 0];
  if (builder.info(other).shape != output.shape) return;
  const std::optional<PadAmounts> pad = pad_amounts(builder, builder.private_producer(other));
  if (pad && only_appends_channels(*pad)) {
    builder.claim(step, pad->node);
    other = pad->input;
  }
  layer.residual = {add_input(step, other), static_cast<size_t>(builder.info(other).shape.back())};
  layer.stage = output_stage(output, sum->activation);
  layer.output = claim_clamps(builder, step, builder.claim(step, id), layer.stage);
}

}  // namespace

Layer Layer::bound(const Shapes& shapes) const {
  return {node,
          geometry_of(shapes, *node, pad),
          pad,
          groups,
          input,
          output,
          is_channels_first,
          gate,
          residual,
          stage,
          chain.bound(shapes)};
}

bool Layer::is_pointwise() const noexcept {
  const auto is_plain = [](const kernels::WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && !is_padded(axis);
  };
  return is_plain(geometry.y) && is_plain(geometry.x);
}

double Layer::macs() const noexcept {
  const size_t depth = geometry.taps() * (geometry.input_channels / groups);
  return static_cast<double>(geometry.output_pixels() * geometry.output_channels) *
         static_cast<double>(depth);
}

std::string Layer::suffix() const {
  return fmt::format("{}{}{}{}", is_channels_first ? " from planes" : "", gate ? " gated" : "",
                     residual ? " + residual" : "", chain.suffix());
}

Layer claim_layer(StepBuilder& builder, Step& step, NodeId id) {
  const Node& node = builder.node(id);
  Layer layer{.node = &node,
              .geometry = geometry_of(builder.graph(), node),
              .input = node.inputs[0],
              .stage = output_stage(builder.info(node.outputs[0]), activation_of(node))};
  const bool is_conv = builder.as<ops::Conv>(id) != nullptr;
  const bool is_depthwise = builder.as<ops::DepthwiseConv>(id) != nullptr;
  if (is_conv || is_depthwise) {
    const int64_t group_channels = is_conv ? builder.info(node.inputs[1]).shape[3] : 1;
    layer.groups = layer.geometry.input_channels / static_cast<size_t>(group_channels);
    claim_zero_pad(builder, step, layer);
  }
  if (is_conv && layer.is_pointwise()) claim_gate(builder, step, layer);
  layer.output = claim_clamps(builder, step, builder.claim(step, id), layer.stage);
  if (!is_depthwise) claim_residual(builder, step, layer);
  layer.output = layer.chain.claim_followers(builder, step, layer.output);
  return layer;
}

void claim_input_transpose(StepBuilder& builder, Step& step, Layer& layer) {
  const NodeId id = builder.private_producer(layer.input);
  const Geometry& geometry = layer.geometry;
  // A pointwise layer is left out, because it treats all its images as one row.
  if (permutation_of(builder, id) != std::vector{0, 2, 3, 1} || layer.is_pointwise() ||
      geometry.element_bytes != sizeof(float) || geometry.input_channels < 2 ||
      geometry.input_channels > kernels::kMostPlanes) {
    return;
  }
  builder.claim(step, id);
  layer.input = builder.node(id).inputs[0];
  layer.is_channels_first = true;
}

std::optional<std::string> refuse_computed_weights(const Graph& graph, const Node& node) {
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != TensorId::none && !graph.tensor(node.inputs[i]).constant) {
      return "its weights or its bias are computed while the model runs";
    }
  }
  return {};
}

std::optional<std::string> refuse_wide_window(const Graph& graph, const Node& node) {
  const Geometry geometry = geometry_of(graph, node);
  const auto is_sparse = [&](const kernels::WindowAxis& axis, int number) {
    return axis.dilation > 1 &&
           guard_less(4 * (graph.dims(node.inputs[0])[number] + axis.kernel) + 64, reach(axis, 1));
  };
  if (is_sparse(geometry.y, 1) || is_sparse(geometry.x, 2)) {
    return "its dilated window is many times larger than the image";
  }
  return {};
}

std::optional<std::string> refuse_weights(const Graph& graph, const Node& node) {
  if (auto reason = refuse_computed_weights(graph, node)) return reason;
  const TensorInfo& input = graph.info(node.inputs[0]);
  const TensorInfo& weights = graph.info(node.inputs[1]);
  const TensorInfo& output = graph.info(node.outputs[0]);
  if ((input.dtype != DType::float32 && !is_bytes(input)) || weights.dtype != input.dtype ||
      output.dtype != input.dtype) {
    return fmt::format("it has no kernel for {} weights on {} values", to_string(weights.dtype),
                       to_string(input.dtype));
  }
  if (is_bytes(input) && !ChannelScales(graph, node).fit_kernels()) {
    return "its scaled sums could overflow 32 bits";
  }
  return {};
}

bool is_plain_depthwise(const Graph& graph, const Node& node) {
  if (!node.op.is<ops::DepthwiseConv>()) return false;
  const TensorInfo& values = graph.info(node.inputs[0]);
  return is_bytes(values) || graph.info(node.inputs[1]).dtype == DType::float32;
}

LayerArithmetic arithmetic_of(const Graph& graph, const Node& node) {
  if (!node.op.is<ops::Conv, ops::FullyConnected>()) return LayerArithmetic::none;
  const DType values = graph.info(node.inputs[0]).dtype;
  if (values == DType::int16) return LayerArithmetic::int16;
  const bool has_int8_weights = graph.info(node.inputs[1]).dtype == DType::int8;
  return values == DType::float32 && has_int8_weights ? LayerArithmetic::dynamic_range
                                                      : LayerArithmetic::plain;
}

}  // namespace ferrule::cpu

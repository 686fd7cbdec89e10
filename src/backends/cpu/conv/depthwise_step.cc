// Chooses the convolutions to fuse with a depthwise convolution: a producer before it, and a
// pointwise consumer after it.
#include "backends/cpu/conv/depthwise_step.h"

#include <optional>

#include "backends/cpu/conv/depthwise_filter.h"
#include "backends/cpu/conv/depthwise_kernel.h"
#include "backends/cpu/core/scaling.h"
#include "backends/cpu/core/step_maker.h"
#include "base/fail.h"
#include "ops/elementwise/unary.h"
#include "ops/movement/pad.h"
#include "ops/quantization/requantize.h"
#include "ops/spatial/conv.h"

namespace ferrule::cpu {
namespace {

/// A float holds the sum of this many products of two 8-bit differences exactly.
constexpr size_t kMostByteTaps = (size_t{1} << 24) / (size_t{255} * 255);

/// Whether a depthwise convolution alone reads `tensor`, perhaps after activations, which some
/// formats give nodes of their own.
bool feeds_depthwise(const StepBuilder& builder, TensorId tensor) {
  NodeId id = builder.sole_reader(tensor);
  while (builder.as<ops::Unary>(id) != nullptr) {
    id = builder.sole_reader(builder.node(id).outputs[0]);
  }
  return builder.as<ops::DepthwiseConv>(id) != nullptr;
}

/// Fuses the pointwise convolution that alone reads the float result of `layer`. That consumer
/// needs every channel of a pixel, so workers must divide the step by rows: each then reads all the
/// weights, and repeats some of a producer's work. With two threads on Zen 3 this makes short,
/// dilated blocks slower, so the image must be tall enough. With one thread it makes no difference.
std::optional<GemmConvolution> claim_consumer(StepBuilder& builder, const Layer& layer,
                                              bool has_producer, Step& step) {
  const Geometry& geometry = layer.geometry;
  const NodeId id = builder.sole_reader(layer.output);
  const bool is_short = builder.dims(layer.output)[1].is_constant() &&
                        geometry.output_height() < 4 * shared_rows(geometry);
  if (builder.as<ops::Conv>(id) == nullptr || geometry.element_bytes != sizeof(float) ||
      (has_producer && is_short)) {
    return {};
  }
  const Node& node = builder.node(id);
  if (is_bytes(builder.info(node.inputs[1]))) return {};  // A dynamic-range layer.
  const bool is_pointwise = Layer{.geometry = geometry_of(builder.graph(), node)}.is_pointwise();
  // A convolution that feeds another depthwise convolution is better fused as that one's producer.
  const bool produces = feeds_depthwise(builder, node.outputs[0]);
  if (!is_pointwise || produces || builder.info(node.inputs[1]).byte_size() > kCachedBytes / 4)
    return {};
  return GemmConvolution(builder, claim_layer(builder, step, id));
}

void complete_step(StepBuilder& builder, Layer layer, std::optional<GemmConvolution> producer,
                   Step& step) {
  std::optional<GemmConvolution> consumer =
      claim_consumer(builder, layer, producer.has_value(), step);
  make_depthwise_step(builder, std::move(layer), std::move(producer), std::move(consumer), step);
}

Refusal refuse_depthwise(const Graph& graph, const Node& node) {
  if (Refusal reason = refuse_weights(graph, node)) return reason;
  if (!is_bytes(graph.info(node.inputs[0]))) return {};
  if (geometry_of(graph, node).taps() > kMostByteTaps) {
    return fmt::format("its 8-bit depthwise kernel takes at most {} taps", kMostByteTaps);
  }
  if (node.op.get<ops::DepthwiseConv>().rounding == ops::Rounding::float64) {
    return "its 8-bit depthwise kernel does not scale in float64";
  }
  return {};
}

Step make_depthwise_step(StepBuilder& builder, NodeId id) {
  Step step{.inputs = {TensorId::none}};
  Layer layer = claim_layer(builder, step, id);
  step.inputs[0] = layer.input;
  complete_step(builder, std::move(layer), std::nullopt, step);
  return step;
}

}  // namespace

NodeId depthwise_to_fuse(const StepBuilder& builder, const Layer& layer) {
  if (layer.groups > 1 || !layer.node->op.is<ops::Conv>()) return NodeId::none;
  // The depthwise kernel reads whole vectors of channels, which a narrow layer does not compute.
  if (2 * layer.geometry.output_channels < builder.lanes()) return NodeId::none;
  TensorId image = layer.output;
  NodeId id = builder.sole_reader(image);
  if (builder.as<ops::Pad>(id) != nullptr) {
    image = builder.node(id).outputs[0];
    const std::optional<PadAmounts> pad = image_pad_before(builder, image);
    if (!pad || !pad->is_zero) return NodeId::none;
    id = builder.sole_reader(image);
  }
  if (id == NodeId::none || !is_plain_depthwise(builder.graph(), builder.node(id)))
    return NodeId::none;
  // An 8-bit layer's chain works on bytes, and only the dot-product kernel takes those from it.
  if (is_bytes(builder.info(layer.output)) && !layer.chain.empty() &&
      !quad_layout(builder, builder.node(id))) {
    return NodeId::none;
  }
  const Geometry geometry = geometry_of(builder.graph(), builder.node(id));
  return geometry.input_channels == geometry.output_channels ? id : NodeId::none;
}

void fuse_depthwise(StepBuilder& builder, GemmConvolution producer, NodeId depthwise, Step& step) {
  complete_step(builder, claim_layer(builder, step, depthwise), std::move(producer), step);
}

extern const StepMaker depthwise_step = {
    .covers = is_plain_depthwise, .refuse = refuse_depthwise, .make = make_depthwise_step};

}  // namespace ferrule::cpu

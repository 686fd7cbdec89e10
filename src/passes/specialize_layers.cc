#include "ops/linear/matmul.h"
#include "ops/spatial/conv.h"
#include "passes/rewriter.h"

namespace ferrule::passes {
namespace {

/// `weights` with another shape, whose output channels lie along `channel_axis`.
TensorInfo rearranged(const TensorInfo& weights, const Shape& shape, int channel_axis) {
  TensorInfo info{weights.dtype, shape, weights.quantization};
  if (info.quantization.is_per_channel()) info.quantization.axis = channel_axis;
  return info;
}

/// Turns a product by a constant matrix into a fully connected layer. A backend packs a layer's
/// weights once, but the operands of a matrix product in every run.
void specialize_product(Rewriter& rewriter, const Node& node) {
  const auto& product = node.op.get<ops::BatchMatMul>();
  const TensorInfo& left = rewriter.info(node.inputs[0]);
  const TensorInfo& right = rewriter.info(node.inputs[1]);
  const int rank = right.shape.rank();
  const int64_t rows = right.shape[rank - 2];
  const int64_t columns = right.shape[rank - 1];
  // BatchMatMul and FullyConnected round 8-bit products alike, unless weights have a zero point.
  const bool suits = right.dtype == DType::float32 ||
                     (right.dtype == DType::int8 && right.quantization.zero_point() == 0 &&
                      product.rounding == ops::Rounding::twice && left.dtype != DType::int16);
  if (!suits || product.transpose_left || rank > left.shape.rank() ||
      right.shape.element_count() != rows * columns ||
      rewriter.info(node.outputs[0]).dtype != left.dtype) {
    return;
  }
  const Index axes = product.transpose_right ? Index{0, 1} : Index{1, 0};
  const Shape shape = product.transpose_right ? Shape{rows, columns} : Shape{columns, rows};
  const TensorId weights = rewriter.transpose_constant(node.inputs[1], {rows, columns}, axes,
                                                       rearranged(right, shape, 0));
  rewriter.emit(node, {ops::FullyConnected{.keep_dims = true,
                                           .rounding = product.rounding,
                                           .input_range = product.input_range},
                       {node.inputs[0], weights},
                       node.outputs});
}

void specialize_convolution(Rewriter& rewriter, const Node& node) {
  const auto& conv = node.op.get<ops::Conv>();
  const TensorInfo& image = rewriter.info(node.inputs[0]);
  const TensorInfo& filter = rewriter.info(node.inputs[1]);
  // The types must match, because Conv and DepthwiseConv quantize a float input for 8-bit weights
  // in different ways.
  if (filter.shape[3] != 1 || image.shape[3] == 1 || filter.dtype != image.dtype) return;
  const Shape shape{1, filter.shape[1], filter.shape[2], filter.shape[0]};
  std::vector<TensorId> inputs = node.inputs;
  inputs[1] = rewriter.transpose_constant(inputs[1], filter.shape, {3, 1, 2, 0},
                                          rearranged(filter, shape, 3));
  rewriter.emit(node, {ops::DepthwiseConv{conv.window, conv.activation, conv.rounding},
                       std::move(inputs), node.outputs});
}

/// With one input channel, as on a spectrogram, every filter sees the whole image. A plain
/// convolution then sums along the window's rows, and need not repeat the channel.
void generalize_depthwise(Rewriter& rewriter, const Node& node) {
  const auto& depthwise = node.op.get<ops::DepthwiseConv>();
  const TensorInfo& image = rewriter.info(node.inputs[0]);
  const TensorInfo& filter = rewriter.info(node.inputs[1]);
  if (image.shape[3] != 1 || filter.shape[3] == 1 || filter.dtype != image.dtype ||
      image.dtype == DType::int16 || depthwise.window.dilation.height != 1 ||
      depthwise.window.dilation.width != 1) {
    return;
  }
  const Shape shape{filter.shape[3], filter.shape[1], filter.shape[2], 1};
  std::vector<TensorId> inputs = node.inputs;
  inputs[1] = rewriter.transpose_constant(inputs[1], filter.shape, {3, 1, 2, 0},
                                          rearranged(filter, shape, 0));
  rewriter.emit(node, {ops::Conv{depthwise.window, depthwise.activation, depthwise.rounding},
                       std::move(inputs), node.outputs});
}

}  // namespace

void specialize_layers(Rewriter& rewriter) {
  for (const Node* node : rewriter.nodes()) {
    if (!node->op.is<ops::BatchMatMul, ops::Conv, ops::DepthwiseConv>()) continue;
    const ConstantValue weights = rewriter.constant(node->inputs[1]);
    if (!weights || weights.info().shape.element_count() == 0) continue;
    if (node->op.is<ops::BatchMatMul>()) specialize_product(rewriter, *node);
    if (node->op.is<ops::Conv>()) specialize_convolution(rewriter, *node);
    if (node->op.is<ops::DepthwiseConv>()) generalize_depthwise(rewriter, *node);
  }
}

}  // namespace ferrule::passes

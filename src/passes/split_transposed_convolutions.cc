// With a stride of s, the outputs of a transposed convolution fall into s * s phases, each a plain
// convolution with a part of the filter. One convolution gives them all as channels, which are then
// dealt out to their pixels. The kernels for dynamic-range weights take only that form.
#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "graph/node_operands.h"
#include "ops/movement/blocks.h"
#include "ops/movement/slice.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/transpose_conv.h"
#include "passes/rewriter.h"

namespace ferrule::passes {
namespace {

constexpr size_t kTransposedBias = 3;

/// [phase and output channel, taps, taps, input channel], with zeros where a phase has fewer taps.
TensorId phase_filters(Rewriter& rewriter, TensorId id, int64_t stride) {
  const TensorInfo whole = rewriter.info(id);
  const Shape& shape = whole.shape;
  TensorInfo info{whole.dtype,
                  {stride * stride * shape[0], divide_up(shape[1], stride),
                   divide_up(shape[2], stride), shape[3]}};
  for (int64_t channel = 0; channel < info.shape[0]; ++channel) {
    info.quantization.scales.push_back(whole.quantization.scale(channel % shape[0]));
    info.quantization.zero_points.push_back(0);
  }
  const auto split = [=](std::span<const Tensor* const> sources) {
    const Shape& from = whole.shape;
    const Shape& to = info.shape;
    Tensor filters(info);
    std::byte* next = filters.mutable_bytes().data();
    for (int64_t tap = 0; tap < to.product(0, 3); ++tap, next += to[3]) {
      const int64_t channel = tap / (to[1] * to[2]);
      const int64_t phase = channel / from[0];
      const int64_t y = phase / stride + (to[1] - 1 - tap / to[2] % to[1]) * stride;
      const int64_t x = phase % stride + (to[2] - 1 - tap % to[2]) * stride;
      if (y >= from[1] || x >= from[2]) continue;
      const int64_t at = ((channel % from[0] * from[1] + y) * from[2] + x) * from[3];
      std::copy_n(sources[0]->bytes().data() + at, from[3], next);
    }
    return filters;
  };
  return rewriter.derive(fmt::format("phases at stride {}", stride), info, {&id, 1}, split);
}

TensorId repeated_bias(Rewriter& rewriter, TensorId id, int64_t channels) {
  const auto repeat = [channels](std::span<const Tensor* const> sources) {
    const std::span<const float> bias = sources[0]->values<float>();
    return Tensor::generate<float>({channels},
                                   [&](const Index& at) { return bias[at[0] % std::ssize(bias)]; });
  };
  return rewriter.derive("repeated", {DType::float32, {channels}}, {&id, 1}, repeat);
}

bool suits_phases(const Rewriter& rewriter, const Node& node) {
  const auto* op = node.op.as<ops::TransposeConv>();
  if (op == nullptr || rewriter.info(node.inputs[0]).dtype != DType::float32) return false;
  const TensorInfo& filter = rewriter.info(node.inputs[1]);

  const auto is_constant = [&](TensorId id) {
    return id == TensorId::none || rewriter.constant(id);
  };
  const auto [stride, dilation] = std::pair(op->window.stride, op->window.dilation);
  return filter.dtype == DType::int8 &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant) &&
         !rewriter.tensor(node.inputs[0]).is_symbolic() && stride.height == stride.width &&
         stride.height <= std::min(filter.shape[1], filter.shape[2]) && dilation.height == 1 &&
         dilation.width == 1 && rewriter.shape(node.outputs[0]).element_count() > 0;
}

void split_into_phases(Rewriter& rewriter, const Node& node) {
  const auto& op = node.op.get<ops::TransposeConv>();
  const auto [y, x] = op.geometry(NodeOperands(rewriter.graph(), node).view());
  if (y.pad_before < 0 || x.pad_before < 0) return;
  const Shape output = rewriter.shape(node.outputs[0]);
  const int64_t stride = y.stride;
  const auto windows = [&](const ops::WindowAxis& axis) {
    return std::max(axis.output, divide_up(axis.pad_before + axis.input, stride));
  };
  const auto padding = [&](const ops::WindowAxis& axis) {
    return ops::AxisPadding{static_cast<int32_t>(divide_up(axis.kernel, stride) - 1),
                            static_cast<int32_t>(windows(axis) - axis.output)};
  };
  const int64_t channels = stride * stride * output[3];
  std::vector<TensorId> inputs = {node.inputs[0], phase_filters(rewriter, node.inputs[1], stride)};
  if (node.inputs.size() > kTransposedBias && node.inputs[kTransposedBias] != TensorId::none)
    inputs.push_back(repeated_bias(rewriter, node.inputs[kTransposedBias], channels));
  const TensorId phases =
      rewriter.add_tensor_like(node.outputs[0], Shape{output[0], windows(y), windows(x), channels});
  const TensorId uncropped = rewriter.add_tensor_like(
      node.outputs[0], Shape{output[0], windows(y) * stride, windows(x) * stride, output[3]});
  rewriter.emit(node, {ops::Conv{.window = {.rows = padding(y), .columns = padding(x)},
                                 .activation = op.activation,
                                 .quantizes_asymmetrically = true},
                       std::move(inputs),
                       {phases}});
  rewriter.emit(
      node, {ops::SpaceToDepth{op.window.stride.height, /*inverse=*/true}, {phases}, {uncropped}});
  const TensorId corner = rewriter.add_integers(Index{0, y.pad_before, x.pad_before, 0});
  rewriter.emit(
      node,
      {ops::Slice{}, {uncropped, corner, rewriter.add_integers(output.extents())}, node.outputs});
}

}  // namespace

void split_transposed_convolutions(Rewriter& rewriter) {
  for (const Node* node : rewriter.nodes()) {
    if (suits_phases(rewriter, *node)) split_into_phases(rewriter, *node);
  }
}

}  // namespace ferrule::passes

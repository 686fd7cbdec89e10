// Folds per-channel products and sums with constants, as of a batch norm, into the weights and bias
// of the float layer before them.
#include <algorithm>
#include <cmath>

#include "ops/elementwise/binary.h"
#include "ops/linear/matmul.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/transpose_conv.h"
#include "passes/rewriter.h"

namespace ferrule::passes {
namespace {

using ops::BinaryKind;

/// Whether ordinary weights neither overflow nor lose bits to underflow when scaled by `scale`. The
/// range reaches further down, since training leaves the batch norm of an unused channel a tiny
/// scale.
bool keeps_weights_in_range(double scale) {
  return scale == 0 || (std::abs(scale) > 0x1p-80 && std::abs(scale) < 0x1p40);
}

/// x * scales + shifts, by channel, as some nodes after a layer compute it.
struct Affine {
  std::vector<double> scales;
  std::vector<double> shifts;
  Activation activation = Activation::none;
  /// The layer, followed by the nodes that are folded into it.
  std::vector<const Node*> nodes;
};

/// Adds the reader of the last node's result to `affine`, if it is affine with a constant for each
/// channel. Returns whether it did.
bool extend(const Rewriter& rewriter, Affine& affine) {
  const TensorId x = affine.nodes.back()->outputs[0];
  const Node* node = rewriter.sole_reader(x);
  const auto* binary = node == nullptr ? nullptr : node->op.as<ops::Binary>();
  if (binary == nullptr || rewriter.info(node->outputs[0]) != rewriter.info(x)) return false;
  const bool scales = binary->kind == BinaryKind::mul || binary->kind == BinaryKind::div;
  const bool inverts = binary->kind == BinaryKind::div || binary->kind == BinaryKind::sub;
  const TensorId other = node->inputs[node->inputs[0] == x ? 1 : 0];
  const ConstantValue constant = rewriter.constant(other);
  if (!(scales || inverts || binary->kind == BinaryKind::add) || constant == nullptr ||
      (inverts && node->inputs[0] != x)) {
    return false;
  }
  const size_t channels = affine.scales.size();
  const Shape& shape = constant.info().shape;
  if (shape.element_count() != 1 &&
      (shape.element_count() != shape.back() || std::cmp_not_equal(shape.back(), channels))) {
    return false;
  }
  const std::span<const float> values = constant->values<float>();
  const auto factor = [&](size_t channel) {
    const double value = values[channel % values.size()];
    return !scales ? 1 : inverts ? 1 / value : value;
  };
  for (size_t channel = 0; channel < channels; ++channel) {
    if (!std::isfinite(values[channel % values.size()]) ||
        !keeps_weights_in_range(affine.scales[channel] * factor(channel))) {
      return false;
    }
  }
  for (size_t channel = 0; channel < channels; ++channel) {
    const double value = values[channel % values.size()];
    affine.scales[channel] *= factor(channel);
    affine.shifts[channel] *= factor(channel);
    if (!scales) affine.shifts[channel] += inverts ? -value : value;
  }
  affine.activation = binary->activation;
  affine.nodes.push_back(node);

  return true;
}

/// With `channels_last`, the output channel is the weights' last axis; otherwise it is the first.
Tensor scaled_weights(const Tensor& weights, std::span<const double> scales, bool channels_last) {
  Tensor result = weights;
  const std::span<float> values = result.mutable_values<float>();
  const size_t run = channels_last ? 1 : values.size() / scales.size();
  for (size_t at = 0; at < values.size();) {
    for (const double scale : scales) {
      for (const size_t end = at + run; at < end; ++at) {
        values[at] = static_cast<float>(values[at] * scale);
      }
    }
  }
  return result;
}

Tensor shifted_bias(const Tensor* bias, const Affine& affine) {
  return Tensor::generate<float>({std::ssize(affine.scales)}, [&](const Index& index) {
    const auto channel = static_cast<size_t>(index[0]);
    const double old = bias == nullptr ? 0 : bias->values<float>()[channel];
    return static_cast<float>(old * affine.scales[channel] + affine.shifts[channel]);
  });
}

template <typename Layer>
void fold_into(Rewriter& rewriter, const Node& node, size_t bias_input) {
  const auto* layer = node.op.as<Layer>();
  if (layer == nullptr || layer->activation != Activation::none) return;
  std::vector<TensorId> inputs = node.inputs;
  inputs.resize(std::max(inputs.size(), bias_input + 1), TensorId::none);
  const ConstantValue weights = rewriter.constant(inputs[1]);
  const ConstantValue bias = rewriter.constant(inputs[bias_input]);
  const Shape& result = rewriter.shape(node.outputs[0]);
  if (weights == nullptr || weights.info().dtype != DType::float32 || result.element_count() == 0 ||
      (bias == nullptr && inputs[bias_input] != TensorId::none)) {
    return;
  }
  const auto channels = static_cast<size_t>(result.back());
  Affine affine{std::vector<double>(channels, 1), std::vector<double>(channels), {}, {&node}};
  while (affine.activation == Activation::none && extend(rewriter, affine)) {
  }
  if (affine.nodes.size() == 1) return;

  constexpr bool kChannelsLast = std::is_same_v<Layer, ops::DepthwiseConv>;
  using Sources = std::span<const Tensor* const>;
  std::string method = kChannelsLast ? "scaled along the last axis" : "scaled along the first axis";
  append_key(method, std::span(affine.scales));
  if (std::ranges::count(affine.scales, 1.0) != result.back()) {
    inputs[1] = rewriter.derive(method, weights.info(), {&inputs[1], 1},
                                [scales = affine.scales](Sources old) {
                                  return scaled_weights(*old[0], scales, kChannelsLast);
                                });
  }
  append_key(method, std::span(affine.shifts));
  inputs[bias_input] =
      rewriter.derive(method, {DType::float32, {result.back()}}, {&inputs[bias_input], 1},
                      [affine](Sources old) { return shifted_bias(old[0], affine); });
  Layer folded = *layer;
  folded.activation = affine.activation;
  rewriter.merge(affine.nodes, folded, std::move(inputs));
}

}  // namespace

void fold_scales(Rewriter& rewriter) {
  for (const Node* node : rewriter.nodes()) {
    fold_into<ops::Conv>(rewriter, *node, 2);
    fold_into<ops::DepthwiseConv>(rewriter, *node, 2);
    fold_into<ops::FullyConnected>(rewriter, *node, 2);
    fold_into<ops::TransposeConv>(rewriter, *node, 3);
  }
}

}  // namespace ferrule::passes

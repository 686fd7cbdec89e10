#include <utility>

#include "conformance/layers.h"
#include "conformance/recipes.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/movement/concat.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/reduce.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/resize_image.h"

namespace ferrule::conformance {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

int few_channels(Draft& d) { return d.one_in(3) ? 8 * d.integer(1, 4) : d.integer(1, 37); }

TensorId image(Draft& d) { return d.input(d.image_shape(few_channels(d))); }

TensorId pointwise(Draft& d, TensorId x, int64_t outputs) {
  return conv(d, x, outputs, {.activation = any_activation(d)});
}

/// A pointwise, a 3x3 or a depthwise convolution, mostly without an activation.
TensorId any_conv(Draft& d, TensorId x) {
  const int kind = d.integer(0, 2);
  Layer layer = usual_layer(d, d.shape(x), kind == 0 ? 1 : 3);
  if (!d.one_in(4)) layer.activation = Activation::none;
  return kind == 2 ? depthwise(d, x, layer) : conv(d, x, few_channels(d), layer);
}

TensorId add_either_way(Draft& d, TensorId a, TensorId b) {
  if (d.one_in(2)) std::swap(a, b);
  return binary(d, a, b, BinaryKind::add, any_activation(d));
}

/// A constant that is a scalar, or has a value for each channel of `x`.
TensorId channel_constant(Draft& d, TensorId x) {
  const int64_t channels = d.shape(x).back();
  return d.constant(d.values(d.pick({Shape{}, Shape{channels}, Shape{1, 1, channels}})));
}

void pad_conv(Draft& d) {
  const TensorId x = image(d);
  // Padding the batch or the channels, or with a value, cannot be fused into a convolution.
  const int first = d.one_in(8) ? 0 : 1;
  const int last = d.one_in(8) ? 3 : 2;
  const TensorId padded = pad(d, x, first, last, d.one_in(6));
  any_conv(d, padded);
  if (d.one_in(5)) any_conv(d, padded);
}

void pad_pool(Draft& d) {
  const TensorId padded = pad(d, image(d), 1, 2);
  const auto kind = d.pick({ops::PoolKind::max, ops::PoolKind::max, ops::PoolKind::average});
  pool(d, padded, kind, usual_layer(d, d.shape(padded), 3));
}

void conv_add_relu(Draft& d) {
  const TensorId x = image(d);
  const TensorId y = any_conv(d, x);
  TensorId other = x;
  if (d.one_in(6)) {
    other = d.one_in(2) ? y : d.input({d.shape(y).back()});
  } else if (d.shape(x) != d.shape(y)) {
    other = d.input(d.shape(y));
  }
  // The other operand may be computed after the convolution, and may be read again later.
  if (d.one_in(3)) other = unary(d, other, UnaryKind::abs);
  const TensorId sum = add_either_way(d, y, other);
  const TensorId result = unary(d, sum, d.pick({UnaryKind::relu, UnaryKind::relu6}));
  if (d.one_in(3)) binary(d, result, other, BinaryKind::sub);
}

void residual_block(Draft& d) {
  const TensorId x = unary(d, image(d), UnaryKind::relu);
  const int64_t channels = d.shape(x).back();
  const Layer layer{.kernel = {3, 3}};
  const TensorId inner = d.one_in(2) ? x : conv(d, x, channels, layer);
  const TensorId y = d.one_in(2) ? conv(d, inner, channels, layer) : depthwise(d, inner, layer);
  unary(d, add_either_way(d, y, x), UnaryKind::abs);
}

void conv_prelu(Draft& d) {
  TensorId y = any_conv(d, image(d));
  if (d.one_in(2)) y = add_either_way(d, y, d.input(d.shape(y)));
  binary(d, y, channel_constant(d, y), BinaryKind::prelu);
}

TensorId swish(Draft& d, TensorId x) {
  const TensorId gate = unary(d, x, UnaryKind::logistic);
  return d.one_in(2) ? binary(d, x, gate, BinaryKind::mul) : binary(d, gate, x, BinaryKind::mul);
}

void conv_function(Draft& d) {
  using enum UnaryKind;
  const TensorId y = any_conv(d, image(d));
  unary(d, y,
        d.pick({hard_swish, hard_swish, hard_swish, leaky_relu, logistic, tanh, relu, relu6}));
}

void conv_scale_shift(Draft& d) {
  const TensorId y = any_conv(d, image(d));
  const TensorId scaled = binary(d, y, channel_constant(d, y), BinaryKind::mul);
  add_either_way(d, scaled, channel_constant(d, y));
}

void inverted_bottleneck(Draft& d) {
  const bool large = d.one_in(5);
  const TensorId x =
      large ? d.input({1, d.integer(40, 57), d.integer(40, 57), d.integer(4, 16)}) : image(d);
  const int64_t channels = d.shape(x).back();
  const int function = d.integer(0, 3);
  const auto activate = [&](TensorId y) {
    if (function == 0) return swish(d, y);
    return function == 1 ? unary(d, y, UnaryKind::hard_swish) : y;
  };
  const TensorId wide = activate(pointwise(d, x, channels * d.integer(1, 5)));
  const Layer layer = usual_layer(d, d.shape(wide), d.pick({3, 3, 5}));
  const TensorId y = pointwise(d, activate(depthwise(d, wide, layer)), channels);
  if (d.shape(y) == d.shape(x)) add_either_way(d, y, x);
}

/// Tall enough to be split into many bands, which hand each other the rows that they share.
void banded_bottleneck(Draft& d) {
  const TensorId x = d.input({d.integer(1, 2), d.integer(30, 60), d.integer(50, 90), 3});
  const TensorId wide = conv(d, x, d.integer(8, 40), usual_layer(d, d.shape(x), d.pick({1, 3})));
  const Layer layer = d.one_in(2) ? any_layer(d, d.shape(wide)) : usual_layer(d, d.shape(wide), 3);
  const TensorId y = depthwise(d, wide, layer);
  if (d.one_in(2)) pointwise(d, y, 4);
}

void squeeze_and_excite(Draft& d) {
  const TensorId x = depthwise(d, image(d), {.kernel = {3, 3}});
  const int64_t channels = d.shape(x).back();
  const TensorId mean = reduce(d, x, ops::ReduceKind::mean, {1, 2}, true);
  const TensorId narrow = pointwise(d, mean, d.integer(1, 9));
  const TensorId wide = conv(d, d.one_in(2) ? swish(d, narrow) : narrow, channels, {});
  TensorId gate = wide;
  if (d.one_in(2)) {
    gate = unary(d, wide, UnaryKind::logistic);
  } else {
    gate = binary(d, gate, d.constant(d.values(Shape{})), BinaryKind::add, Activation::relu6);
    gate = binary(d, gate, d.constant(d.values(Shape{})), BinaryKind::mul);
  }
  const TensorId excited = binary(d, x, gate, BinaryKind::mul);
  pointwise(d, excited, few_channels(d));
}

void elementwise_chain(Draft& d) {
  using enum BinaryKind;
  using enum UnaryKind;
  std::vector<TensorId> results = {image(d)};
  for (int i = d.integer(2, 6); i > 0; --i) {
    const TensorId x = results.back();
    if (d.one_in(3)) {
      results.push_back(unary(d, x, d.pick({abs, hard_swish, logistic, relu, tanh, leaky_relu})));
      continue;
    }
    TensorId other = results[d.integer(0, static_cast<int>(results.size()) - 1)];
    if (d.one_in(2)) other = d.one_in(2) ? channel_constant(d, x) : d.input(d.shape(x));
    const BinaryKind kind = d.pick({add, sub, mul});
    const Activation activation = any_activation(d);
    results.push_back(d.one_in(2) ? binary(d, x, other, kind, activation)
                                  : binary(d, other, x, kind, activation));
  }
}

/// Results that may be placed inside one another, and readers that may overwrite their inputs.
void concat_split_reshape(Draft& d) {
  const TensorId x = image(d);
  const auto rectify = [&](TensorId y) {
    return d.add_alike("relu", ops::Unary{d.pick({UnaryKind::relu, UnaryKind::abs})}, {y});
  };
  const TensorId a = rectify(x);
  const TensorId b = d.one_in(4) ? a : pool(d, x, ops::PoolKind::max, {.kernel = {2, 2}});
  const int axis = d.pick({0, 0, 1, 3});
  const TensorId joined = d.add_alike("concat", ops::Concat{axis}, {a, b, d.one_in(2) ? x : b});
  const TensorId rows = reshape(d, d.one_in(2) ? joined : rectify(joined), {3, -1});
  const std::vector<TensorId> parts =
      d.add("split", ops::Split{}, {rows}, std::vector(3, d.info(rows)));
  binary(d, rectify(parts[0]), parts[1], BinaryKind::sub);
  if (d.one_in(2)) rectify(parts[2]);
  if (d.one_in(2)) binary(d, a, b, BinaryKind::add);
}

void classifier_head(Draft& d) {
  const TensorId x = any_conv(d, image(d));
  const TensorId pooled = reduce(d, x, ops::ReduceKind::mean, {1, 2}, d.one_in(2));
  const TensorId rows = reshape(d, pooled, {-1, d.shape(x).back()});
  softmax(d, fully_connected(d, rows, d.channels(), Activation::none));
}

void upsample_add(Draft& d) {
  const TensorId x = d.input({1, d.integer(1, 9), d.integer(1, 9), few_channels(d)});
  const auto kind = d.pick({ops::ResizeKind::bilinear, ops::ResizeKind::nearest});
  const TensorId large = resize(d, x, kind, 2 * d.shape(x)[1], 2 * d.shape(x)[2]);
  const TensorId skip = pointwise(d, d.input(d.shape(large)), d.shape(x)[3]);
  add_either_way(d, large, skip);
}

void half_precision_weights(Draft& d) {
  const TensorId x = image(d);
  const auto expand = [&](const Shape& shape) {
    const TensorId stored = d.constant(d.values({DType::float16, shape}));
    return d.add("dequantize", ops::Convert{ops::ConvertKind::dequantize}, {stored}, {{}})[0];
  };
  const int outputs = few_channels(d);
  const ops::Conv op{{.padding = Padding::same}};
  d.add_alike("conv", op, {x, expand({outputs, 3, 3, d.shape(x)[3]}), expand({outputs})});
}

}  // namespace

std::vector<Recipe> fusion_recipes() {
  using enum Numbers;
  const std::vector all = {real, whole, int8, uint8};
  const std::vector inexact = {real, int8, uint8};
  return {
      {"pad_conv", all, pad_conv},
      {"pad_pool", inexact, pad_pool},
      {"conv_add_relu", all, conv_add_relu},
      {"residual_block", all, residual_block},
      {"conv_prelu", all, conv_prelu},
      {"conv_swish", inexact, [](Draft& d) { swish(d, any_conv(d, image(d))); }},
      {"conv_function", inexact, conv_function},
      {"conv_scale_shift", all, conv_scale_shift},
      {"inverted_bottleneck", all, inverted_bottleneck},
      {"banded_bottleneck", {whole, int8}, banded_bottleneck},
      {"squeeze_and_excite", inexact, squeeze_and_excite},
      {"elementwise_chain", all, elementwise_chain},
      {"concat_split_reshape", {real, int8}, concat_split_reshape},
      {"classifier_head", inexact, classifier_head},
      {"upsample_add", inexact, upsample_add},
      {"half_precision_weights", {real, whole}, half_precision_weights},
  };
}

}  // namespace ferrule::conformance

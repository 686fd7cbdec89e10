#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "conformance/layers.h"
#include "conformance/recipes.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/elementwise/unary.h"
#include "ops/linear/matmul.h"
#include "ops/quantization/convert.h"
#include "ops/quantization/explicit_scales.h"
#include "ops/reduction/reduce.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/resize_image.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::conformance {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

void conv_any(Draft& d) {
  const Shape shape = d.image_shape(d.integer(1, 40));
  const TensorId image = d.input(shape);
  const Layer layer = any_layer(d, shape);
  conv(d, image, d.integer(1, 70), layer);
}

void conv_square(Draft& d, int side, int channels) {
  const Shape shape = d.image_shape(channels);
  const TensorId image = d.input(shape);
  const Layer layer = usual_layer(d, shape, side);
  conv(d, image, side > 1 && channels > 70 ? d.integer(1, 40) : d.channels(), layer);
}

/// Large enough for threads and for tiled algorithms to be worth while.
void conv_large(Draft& d) {
  const TensorId image = d.input({1, d.integer(12, 24), d.integer(12, 24), d.integer(32, 66)});
  const Layer layer{.kernel = {3, 3}, .activation = any_activation(d)};
  conv(d, image, d.integer(32, 66), layer);
}

void conv_grouped(Draft& d) {
  const int groups = d.integer(2, 5);
  const Shape shape = d.image_shape(groups * d.integer(1, 13));
  const TensorId image = d.input(shape);
  const Layer layer = any_layer(d, shape);
  conv(d, image, groups * d.integer(1, 19), layer, groups);
}

void conv_with_computed_weights(Draft& d) {
  const Shape shape = d.image_shape(d.integer(1, 9));
  const TensorId image = d.input(shape);
  const Layer layer = any_layer(d, shape);
  const Shape filter{d.integer(1, 19), layer.kernel.height, layer.kernel.width, shape[3]};
  const TensorId weights = d.input(Tensor(d.value(d.weights(filter, 0))));
  std::vector inputs = {image, weights};
  if (d.dtype() == DType::float32 && d.one_in(2)) inputs.push_back(d.input(Shape{filter[0]}));
  d.add_calibrated("conv " + describe(layer), ops::Conv{layer.window, layer.activation}, inputs);
}

void depthwise_any(Draft& d) {
  const Shape shape = d.image_shape();
  const TensorId image = d.input(shape);
  const Layer layer = any_layer(d, shape);
  depthwise(d, image, layer, d.pick({1, 1, 2, 3, 8}));
}

void depthwise_square(Draft& d, int side) {
  const Shape shape = d.one_in(6) ? Shape{1, 45, 37, d.integer(60, 100)} : d.image_shape();
  const TensorId image = d.input(shape);
  depthwise(d, image, usual_layer(d, shape, side));
}

void transpose_conv(Draft& d) {
  const Shape result = d.image_shape(d.integer(1, 40));
  Layer layer = any_layer(d, result);
  layer.window.dilation = {};
  const auto [y, x] = layer.window.place(result, layer.kernel.height, layer.kernel.width);
  const int channels = d.integer(1, 40);
  const TensorId image = d.input({result[0], y.output, x.output, channels});
  const TensorId filter = d.weights({result[3], y.kernel, x.kernel, channels}, 0);
  d.add_calibrated("transpose conv " + describe(layer),
                   ops::TransposeConv{layer.window, layer.activation},
                   {image, filter, d.integers(result.extents()), d.bias(image, filter, result[3])});
}

void fully_connected_any(Draft& d) {
  const bool deep = d.one_in(4);
  const TensorId rows = d.input(deep ? Shape{1, d.integer(500, 1300)} : d.any_shape(1, 3));
  const int outputs = deep ? d.integer(1, 300) : d.channels();
  const Activation activation = any_activation(d);
  fully_connected(d, rows, outputs, activation, d.one_in(2));
}

void batch_matmul(Draft& d) {
  const ops::BatchMatMul op{d.one_in(2), d.one_in(2)};
  const Shape batches{d.integer(1, 3), d.integer(1, 3)};
  const int depth = d.channels();
  const auto matrices = [&](int64_t count, bool depth_first) {
    Index dimensions;
    for (int axis = d.integer(0, 2); axis < 2; ++axis) {
      dimensions.push_back(d.one_in(3) ? 1 : batches[axis]);
    }
    dimensions.push_back(depth_first ? depth : count);
    dimensions.push_back(depth_first ? count : depth);
    return Shape(dimensions);
  };
  const TensorId left = d.input(matrices(d.integer(1, 20), op.transpose_left));
  const TensorId right = d.input_or_constant(d.values(matrices(d.channels(), !op.transpose_right)));
  d.add_calibrated(fmt::format("matmul {} {}", op.transpose_left, op.transpose_right), op,
                   {left, right});
}

void pool_any(Draft& d, ops::PoolKind kind) {
  const Shape shape = d.image_shape();
  const TensorId image = d.input(shape);
  const Layer global{{static_cast<int>(shape[1]), static_cast<int>(shape[2])}, {}};
  if (d.one_in(4)) {
    pool(d, image, kind, global);
  } else {
    pool(d, image, kind,
         d.one_in(2) ? any_layer(d, shape) : usual_layer(d, shape, d.integer(2, 3)));
  }
}

void resize_any(Draft& d, ops::ResizeKind kind) {
  const Shape shape = d.image_shape();
  const TensorId image = d.input(shape);
  const Shape size =
      d.one_in(3) ? Shape{2 * shape[1], 2 * shape[2]} : Shape{d.integer(1, 33), d.integer(1, 33)};
  resize(d, image, kind, size[0], size[1]);
}

void binary_any(Draft& d, BinaryKind kind) {
  using enum BinaryKind;
  const Shape shape = elementwise_shape(d);
  TensorId a = d.input(d.one_in(5) ? broadcast_source(d, shape) : shape);
  Tensor other = d.values(broadcast_source(d, shape));
  if (kind == maximum || kind == minimum) {
    other = d.values({d.dtype(), other.shape(), d.info(a).quantization});
  }
  TensorId b = d.input_or_constant(std::move(other));
  if (kind != prelu && d.one_in(3)) std::swap(a, b);
  const bool activates = kind == add || kind == sub || kind == mul || kind == div;
  binary(d, a, b, kind, activates ? any_activation(d) : Activation::none);
}

/// Scales that are powers of two make ties common.
void binary_through_floats(Draft& d) {
  using enum BinaryKind;
  const Shape shape = elementwise_shape(d);
  const bool has_ties = d.one_in(2);
  const auto info = [&](const Shape& dimensions, float scale) {
    Quantization steps = d.any_quantization(d.dtype());
    if (has_ties) steps.scales = {scale};
    return TensorInfo{d.dtype(), dimensions, steps};
  };
  std::vector<TensorId> inputs = {d.input(d.values(info(shape, 0.25F)))};
  inputs.push_back(d.input_or_constant(d.values(info(broadcast_source(d, shape), 0.125F))));
  if (d.one_in(2)) std::swap(inputs[0], inputs[1]);
  const ops::Binary op{.kind = d.pick({add, sub, mul}),
                       .activation = any_activation(d),
                       .goes_through_float32 = true};
  if (has_ties) {
    d.add("through floats", op, inputs, {info(shape, 0.5F)});
  } else {
    d.add_calibrated("through floats", op, inputs);
  }
}

void reduce_any(Draft& d, ops::ReduceKind kind) {
  const bool spatial = d.one_in(2);
  const Shape shape = spatial ? d.image_shape() : d.any_shape(1, 5);
  Index axes = spatial ? Index{1, 2} : Index{};
  for (int i = spatial ? 0 : d.integer(1, shape.rank()); i > 0; --i) {
    axes.push_back(d.integer(-shape.rank(), shape.rank() - 1));
  }
  const TensorId x = d.input(shape);
  reduce(d, x, kind, axes, d.one_in(2));
}

void quantize(Draft& d) {
  const TensorId x = d.input(elementwise_shape(d));
  const DType dtype = d.pick({DType::int8, DType::uint8});
  Quantization steps = d.any_quantization(dtype);
  if (d.one_in(3)) steps.scales[0] = d.quantized() ? d.info(x).quantization.scale() : 2;  // Ties.
  d.add("quantize", ops::Convert{ops::ConvertKind::quantize}, {x}, {{dtype, {}, steps}});
}

void dequantize(Draft& d) {
  const TensorId x = d.quantized() ? d.input(elementwise_shape(d))
                                   : d.input(d.values({DType::float16, d.any_shape(0, 4)}));
  d.add("dequantize", ops::Convert{ops::ConvertKind::dequantize}, {x}, {{}});
}

/// int8 weights for float data, with one scale or one for each output channel.
TensorId hybrid_weights(Draft& d, const Shape& shape, int axis = 0) {
  Quantization steps{.axis = axis};
  for (int64_t i = d.one_in(2) ? 1 : shape[axis]; i > 0; --i) {
    steps.scales.push_back(static_cast<float>(d.real(0.001, 0.01)));
    steps.zero_points.push_back(0);
  }
  const auto weight = [&](const Index& /*index*/) { return d.integer(-127, 127); };
  return d.constant(Tensor::generate<int8_t>(shape, weight, steps));
}

void hybrid_conv(Draft& d) {
  const TensorId image = d.input(d.image_shape());
  const Layer layer = usual_layer(d, d.shape(image), d.pick({1, 3}));
  const int outputs = d.channels();
  const TensorId filter =
      hybrid_weights(d, {outputs, layer.kernel.height, layer.kernel.width, d.shape(image)[3]});
  d.add_alike("hybrid conv " + describe(layer), ops::Conv{layer.window, layer.activation},
              {image, filter, d.constant(d.values(Shape{outputs}))});
}

void hybrid_depthwise(Draft& d) {
  const Shape shape = d.image_shape();
  const TensorId image = d.input(shape);
  const Layer layer = any_layer(d, shape);
  ops::DepthwiseConv op{layer.window, layer.activation};
  op.quantizes_whole_input = d.one_in(2);
  op.floors_bias = op.quantizes_whole_input && d.one_in(2);
  const TensorId filter =
      hybrid_weights(d, {1, layer.kernel.height, layer.kernel.width, shape[3]}, 3);
  d.add_alike("hybrid depthwise " + describe(layer), op,
              {image, filter, d.constant(d.values(Shape{shape[3]}))});
}

/// As in a float16 model. The cpu backend packs these weights in 16 bits.
void dense_with_half_weights(Draft& d) {
  const TensorId row = d.input({1, d.channels()});
  const auto weight = [&](const Index& /*index*/) {
    return static_cast<float>(Float16(d.real(-1, 1) * d.pick({1.0, 1e-5})));
  };
  const Shape shape{d.integer(1, 300), d.shape(row)[1]};
  d.add_alike("half weights", ops::FullyConnected{},
              {row, d.constant(Tensor::generate<float>(shape, weight))});
}

void hybrid_dense(Draft& d) {
  const TensorId rows = d.input({d.pick({1, 1, 2, 7, 30}), d.channels()});
  const auto range = d.pick({ops::InputRange::symmetric, ops::InputRange::asymmetric});
  d.add_alike("hybrid fully connected", ops::FullyConnected{.input_range = range},
              {rows, hybrid_weights(d, {d.channels(), d.shape(rows)[1]})});
}

/// Symmetric, and with the whole range of values.
TensorId int16_input(Draft& d, const Shape& shape) {
  const auto value = [&](const Index& /*index*/) { return d.integer(-32768, 32767); };
  return d.input(Tensor::generate<int16_t>(shape, value, Quantization::per_tensor(1e-4F, 0)));
}

TensorInfo int16_result() { return {DType::int16, {}, Quantization::per_tensor(6e-4F, 0)}; }

void int16_depthwise(Draft& d) {
  const Shape shape = d.image_shape();
  const TensorId x = int16_input(d, shape);
  const Layer layer = any_layer(d, shape);
  ops::DepthwiseConv op{layer.window, layer.activation};
  op.wide_sums = !d.one_in(4);
  const TensorId filter =
      hybrid_weights(d, {1, layer.kernel.height, layer.kernel.width, shape[3]}, 3);
  const TensorId bias =
      d.constant(d.values({op.wide_sums ? DType::int64 : DType::int32, {shape[3]}}));
  d.add("int16 depthwise " + describe(layer), op, {x, filter, bias}, {int16_result()});
}

void int16_layer(Draft& d) {
  const bool is_dense = d.one_in(3);
  const int groups = is_dense ? 1 : d.pick({1, 1, 3});
  const int depth = d.integer(1, 23);
  const Shape shape = is_dense ? Shape{d.pick({1, 7, 200}), depth} : d.image_shape(groups * depth);
  const TensorId x = int16_input(d, shape);
  const TensorInfo result = int16_result();
  const int outputs = groups * d.integer(1, 40);
  if (is_dense) {
    d.add("int16 fully connected", ops::FullyConnected{.activation = any_activation(d)},
          {x, hybrid_weights(d, {outputs, depth})}, {result});
    return;
  }
  const Layer layer = any_layer(d, shape);
  const TensorId filter =
      hybrid_weights(d, {outputs, layer.kernel.height, layer.kernel.width, depth});
  d.add("int16 conv " + describe(layer), ops::Conv{layer.window, layer.activation}, {x, filter},
        {result});
}

/// ONNX's integer layers, with values large enough for the sums to wrap.
void plain_integer_sums(Draft& d) {
  const auto values = [&](const Shape& shape) {
    return Tensor::generate<int16_t>(
        shape, [&](const Index& /*index*/) { return d.integer(-32768, 32767); });
  };
  const int groups = d.pick({1, 1, 3});
  const int depth = d.integer(1, 23);
  const int outputs = groups * d.integer(1, 40);
  const Shape shape = d.image_shape(groups * depth);
  const TensorId x = d.input(values(shape));
  const Layer layer = any_layer(d, shape);
  const TensorId filter =
      d.constant(values({outputs, layer.kernel.height, layer.kernel.width, depth}));
  d.add("integer conv " + describe(layer), ops::Conv{layer.window}, {x, filter}, {{DType::int32}});
  d.add("integer fully connected", ops::FullyConnected{},
        {x, d.constant(values({outputs, shape[3]}))}, {{DType::int32}});
  const bool transposes = d.one_in(2);
  const Shape right = transposes ? Shape{outputs, shape[3]} : Shape{shape[3], outputs};
  d.add("integer matmul", ops::BatchMatMul{false, transposes}, {x, d.input(values(right))},
        {{DType::int32}});
}

void shifted_channels(Draft& d) {
  const int depth = d.channels();
  const int outputs = d.channels();
  Quantization steps;
  for (int channel = 0; channel < outputs; ++channel) {
    steps.scales.push_back(static_cast<float>(d.real(0.001, 0.01)));
    steps.zero_points.push_back(d.one_in(2) ? 0 : d.integer(-128, 127));
  }
  d.add("shifted channels", ops::FullyConnected{.input_range = ops::InputRange::whole_tensor},
        {d.input(Shape{d.pick({1, 7, 90}), depth}),
         d.constant(d.values({DType::int8, {outputs, depth}, steps}))},
        {{DType::float32}});
}

void dynamic_quantize(Draft& d) {
  const Shape shape = elementwise_shape(d);
  const TensorId x = d.one_in(8) ? d.input(Tensor(DType::float32, shape)) : d.input(shape);
  d.add("dynamic quantize", ops::DynamicQuantize{}, {x},
        {{DType::uint8}, {DType::float32}, {DType::uint8}});
}

void int16_function(Draft& d) {
  const UnaryKind kind =
      d.pick({UnaryKind::logistic, UnaryKind::tanh, UnaryKind::exp, UnaryKind::relu});
  d.add("int16 function", ops::Unary{kind}, {int16_input(d, elementwise_shape(d))},
        {{DType::int16, {}, Quantization::per_tensor(0x1p-15F, 0)}});
}

const auto with = [](auto build, auto argument) { return [=](Draft& d) { build(d, argument); }; };

std::vector<Recipe> layer_recipes() {
  using enum Numbers;
  const std::vector sums = {real, whole, int8, uint8};
  const std::vector all = {real, whole, non_finite, int8, uint8};
  const std::vector functions = {real, non_finite, int8, uint8};
  return {
      {"conv", sums, conv_any},
      {"hybrid_conv", {real}, hybrid_conv},
      {"hybrid_dense", {real}, hybrid_dense},
      {"int16_layer", {real}, int16_layer},
      {"int16_function", {real}, int16_function},
      {"plain_integer_sums", {whole}, plain_integer_sums},
      {"shifted_channels", {real}, shifted_channels},
      {"dynamic_quantize", {real, whole, non_finite}, dynamic_quantize},
      {"conv_1x1", all, [](Draft& d) { conv_square(d, 1, d.channels()); }},
      {"conv_3x3", sums, [](Draft& d) { conv_square(d, 3, d.channels()); }},
      {"conv_first", sums,
       [](Draft& d) {
         const int side = d.pick({3, 3, 5, 7});
         conv_square(d, side, d.pick({1, 3, 3, 4}));
       }},
      {"conv_large", {real, whole, int8}, conv_large},
      {"conv_grouped", sums, conv_grouped},
      {"conv_computed_weights", {real, int8}, conv_with_computed_weights},
      {"depthwise", all, depthwise_any},
      {"depthwise_3x3", all, with(depthwise_square, 3)},
      {"depthwise_5x5", sums, with(depthwise_square, 5)},
      {"depthwise_7x7", {whole, int8}, with(depthwise_square, 7)},
      {"hybrid_depthwise", {real, whole}, hybrid_depthwise},
      {"int16_depthwise", {real, whole}, int16_depthwise},
      {"dense_with_half_weights", {real}, dense_with_half_weights},
      {"transpose_conv", sums, transpose_conv},
      {"fully_connected", all, fully_connected_any},
      {"batch_matmul", {real, whole, int8}, batch_matmul},
      {"average_pool", functions, with(pool_any, ops::PoolKind::average)},
      {"max_pool", functions, with(pool_any, ops::PoolKind::max)},
      {"resize_bilinear", {real, int8, uint8}, with(resize_any, ops::ResizeKind::bilinear)},
      {"resize_nearest", functions, with(resize_any, ops::ResizeKind::nearest)},
      {"softmax", functions, [](Draft& d) { softmax(d, d.input(d.any_shape(1, 4))); }},
  };
}

std::vector<Recipe> elementwise_and_reduce_recipes() {
  using enum Numbers;
  using enum BinaryKind;
  using enum UnaryKind;
  const std::vector all = {real, whole, non_finite, int8, uint8};
  const std::vector functions = {real, non_finite, int8, uint8};
  const auto unary_any = [](Draft& d, UnaryKind kind) {
    unary(d, d.input(elementwise_shape(d)), kind);
  };
  return {
      {"add", all, with(binary_any, add)},
      {"sub", all, with(binary_any, sub)},
      {"mul", all, with(binary_any, mul)},
      {"binary_through_floats", {int8, uint8}, binary_through_floats},
      {"div", {real, non_finite}, with(binary_any, div)},
      {"floor_div", {real}, with(binary_any, floor_div)},
      {"maximum", functions, with(binary_any, maximum)},
      {"minimum", functions, with(binary_any, minimum)},
      {"prelu", functions, with(binary_any, prelu)},
      {"pow", {real, non_finite}, with(binary_any, pow)},
      {"ceil", {real, non_finite}, with(unary_any, ceil)},
      {"floor", {real, non_finite}, with(unary_any, floor)},
      {"round", {real, non_finite}, with(unary_any, round)},
      {"sign", {whole, non_finite}, with(unary_any, sign)},
      {"abs", functions, with(unary_any, abs)},
      {"hard_swish", functions, with(unary_any, hard_swish)},
      {"leaky_relu", functions, with(unary_any, leaky_relu)},
      {"logistic", functions, with(unary_any, logistic)},
      {"relu", functions, with(unary_any, relu)},
      {"relu6", functions, with(unary_any, relu6)},
      {"sqrt", {real, non_finite}, with(unary_any, sqrt)},
      {"rsqrt", {real, non_finite}, with(unary_any, rsqrt)},
      {"square", {real, non_finite}, with(unary_any, square)},
      {"neg", {real, non_finite}, with(unary_any, neg)},
      {"acos", {real, non_finite}, with(unary_any, UnaryKind::acos)},
      {"asin", {real, non_finite}, with(unary_any, UnaryKind::asin)},
      {"atan", {real, non_finite}, with(unary_any, UnaryKind::atan)},
      {"expm1", {real, non_finite}, with(unary_any, UnaryKind::expm1)},
      {"elu", {real, non_finite}, with(unary_any, elu)},
      {"erf", {real, non_finite}, with(unary_any, erf)},
      {"exp", {real, non_finite}, with(unary_any, exp)},
      {"log", {real, non_finite}, with(unary_any, log)},
      {"gelu", {real, non_finite}, with(unary_any, gelu)},
      {"gelu_tanh", {real, non_finite}, with(unary_any, gelu_tanh)},
      {"squared_difference", {real, non_finite}, with(binary_any, squared_difference)},
      {"reduce_min", functions, with(reduce_any, ops::ReduceKind::min)},
      {"tanh", functions, with(unary_any, tanh)},
      {"mean", functions, with(reduce_any, ops::ReduceKind::mean)},
      {"sum", all, with(reduce_any, ops::ReduceKind::sum)},
      {"reduce_max", functions, with(reduce_any, ops::ReduceKind::max)},
      {"quantize", all, quantize},
      {"dequantize", {real, int8, uint8}, dequantize},
  };
}

}  // namespace

std::vector<Recipe> arithmetic_recipes() {
  std::vector<Recipe> recipes = layer_recipes();
  std::ranges::move(elementwise_and_reduce_recipes(), std::back_inserter(recipes));
  return recipes;
}

}  // namespace ferrule::conformance

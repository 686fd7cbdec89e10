#include "conformance/layers.h"

#include <fmt/core.h>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/linear/matmul.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "ops/quantization/requantize.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/resize_image.h"

namespace ferrule::conformance {
namespace {

/// Switches to SAME padding where the window is larger than the image.
Layer fit(Layer layer, const Shape& image) {
  if ((layer.kernel.height - 1) * layer.window.dilation.height >= image[1] ||
      (layer.kernel.width - 1) * layer.window.dilation.width >= image[2]) {
    layer.window.padding = Padding::same;
  }
  return layer;
}

/// For a function whose values span `width` and end at 1: the one quantization that formats allow.
TensorInfo fixed_range(TensorInfo info, int width) {
  if (!info.is_quantized()) return info;
  const int highest = info.dtype == DType::int8 ? 128 : 256;
  info.quantization =
      Quantization::per_tensor(static_cast<float>(width) / 256, highest - 256 / width);
  return info;
}

}  // namespace

Activation any_activation(Draft& draft) {
  using enum Activation;
  return draft.pick({none, none, none, relu, relu, relu6, relu_n1_to_1});
}

Layer any_layer(Draft& draft, const Shape& image) {
  const auto size = [&](int high) {
    return Size2d{draft.integer(1, high), draft.integer(1, high)};
  };
  return fit({size(draft.one_in(6) ? 7 : 4),
              {size(3), size(draft.pick({1, 3})), draft.pick({Padding::same, Padding::valid})},
              any_activation(draft)},
             image);
}

Layer usual_layer(Draft& draft, const Shape& image, int side) {
  const int stride = draft.pick({1, 1, 2});
  const int dilation = stride == 1 && draft.one_in(6) ? 2 : 1;
  const Padding padding = draft.one_in(4) ? Padding::valid : Padding::same;
  return fit(
      {{side, side}, {{stride, stride}, {dilation, dilation}, padding}, any_activation(draft)},
      image);
}

std::string describe(const Layer& layer) {
  const Size2d stride = layer.window.stride;
  const Size2d dilation = layer.window.dilation;
  return fmt::format("{}x{} stride {}x{} dilation {}x{} {} activation {}", layer.kernel.height,
                     layer.kernel.width, stride.height, stride.width, dilation.height,
                     dilation.width, layer.window.padding == Padding::same ? "same" : "valid",
                     static_cast<int>(layer.activation));
}

Shape elementwise_shape(Draft& draft) {
  return draft.one_in(12) ? Shape{1, 41, 43, draft.integer(30, 70)} : draft.any_shape(0, 5);
}

Shape broadcast_source(Draft& draft, const Shape& shape) {
  if (draft.one_in(3)) return shape;
  Index dimensions;
  for (int axis = draft.one_in(2) ? 0 : draft.integer(0, shape.rank()); axis < shape.rank();
       ++axis) {
    dimensions.push_back(draft.one_in(2) ? 1 : shape[axis]);
  }
  return Shape(dimensions);
}

TensorId conv(Draft& draft, TensorId image, int64_t outputs, const Layer& layer, int groups) {
  const TensorId filter = draft.weights(
      {outputs, layer.kernel.height, layer.kernel.width, draft.shape(image)[3] / groups}, 0);
  return draft.add_calibrated("conv " + describe(layer), ops::Conv{layer.window, layer.activation},
                              {image, filter, draft.bias(image, filter, outputs)});
}

TensorId depthwise(Draft& draft, TensorId image, const Layer& layer, int multiplier) {
  const int64_t outputs = draft.shape(image)[3] * multiplier;
  const TensorId filter = draft.weights({1, layer.kernel.height, layer.kernel.width, outputs}, 3);
  return draft.add_calibrated("depthwise " + describe(layer),
                              ops::DepthwiseConv{layer.window, layer.activation},
                              {image, filter, draft.bias(image, filter, outputs)});
}

TensorId fully_connected(Draft& draft, TensorId rows, int64_t outputs, Activation activation,
                         bool keep_dims) {
  const TensorId weights = draft.weights({outputs, draft.shape(rows).back()}, 0);
  const auto rounding = draft.one_in(4) ? ops::Rounding::twice : ops::Rounding::float64;
  return draft.add_calibrated(fmt::format("fully connected activation {} rounding {}",
                                          static_cast<int>(activation), static_cast<int>(rounding)),
                              ops::FullyConnected{keep_dims, activation, rounding},
                              {rows, weights, draft.bias(rows, weights, outputs)});
}

TensorId pool(Draft& draft, TensorId image, ops::PoolKind kind, Layer layer) {
  layer.window.dilation = {};
  return draft.add_alike(fmt::format("pool {} {}", static_cast<int>(kind), describe(layer)),
                         ops::Pool{kind, layer.kernel, layer.window, layer.activation}, {image});
}

TensorId unary(Draft& draft, TensorId x, ops::UnaryKind kind) {
  using enum ops::UnaryKind;
  const ops::Unary op{kind, kind == leaky_relu ? draft.pick({0.1F, 0.2F, 0.5F, 1.5F}) : 0};
  const std::string label = fmt::format("unary {} alpha {}", static_cast<int>(kind), op.alpha);
  if (kind != logistic && kind != tanh) return draft.add_calibrated(label, op, {x});
  return draft.add(label, op, {x}, {fixed_range(draft.info(x), kind == tanh ? 2 : 1)})[0];
}

TensorId binary(Draft& draft, TensorId a, TensorId b, ops::BinaryKind kind, Activation activation) {
  const ops::Binary op{kind, activation};
  const std::string label =
      fmt::format("binary {} activation {}", static_cast<int>(kind), static_cast<int>(activation));
  const bool selects = kind == ops::BinaryKind::maximum || kind == ops::BinaryKind::minimum;
  return selects ? draft.add_alike(label, op, {a, b}) : draft.add_calibrated(label, op, {a, b});
}

TensorId reduce(Draft& draft, TensorId x, ops::ReduceKind kind, const Index& axes, bool keep_dims) {
  const ops::Reduce op{kind, keep_dims};
  const std::string label = fmt::format("reduce {} {}", static_cast<int>(kind), to_string(axes));
  const std::vector<TensorId> inputs = {x, draft.integers(axes)};
  const bool alike =
      kind == ops::ReduceKind::max || kind == ops::ReduceKind::min || draft.one_in(4);
  return alike ? draft.add_alike(label, op, inputs) : draft.add_calibrated(label, op, inputs);
}

TensorId softmax(Draft& draft, TensorId x) {
  const ops::Softmax op{draft.pick({1.0F, 1.0F, 0.3F, 8.0F})};
  return draft.add(fmt::format("softmax {}", op.beta), op, {x}, {fixed_range(draft.info(x), 1)})[0];
}

TensorId resize(Draft& draft, TensorId image, ops::ResizeKind kind, int64_t height, int64_t width) {
  using enum Sampling;
  const ops::ResizeImage op{kind, draft.pick({legacy, align_corners, half_pixel})};
  return draft.add_alike(
      fmt::format("resize {} sampling {}", static_cast<int>(kind), static_cast<int>(op.sampling)),
      op, {image, draft.integers({height, width})});
}

TensorId reshape(Draft& draft, TensorId x, const Index& dimensions) {
  return draft.add_alike("reshape", ops::Reshape{}, {x, draft.integers(dimensions)});
}

TensorId transpose(Draft& draft, TensorId x, const Index& permutation) {
  return draft.add_alike("transpose " + to_string(permutation), ops::Transpose{},
                         {x, draft.integers(permutation)});
}

TensorId number(Draft& draft, double value) {
  return draft.constant(
      Tensor::generate<float>({}, [value](const Index&) { return static_cast<float>(value); }));
}

TensorId pad(Draft& draft, TensorId x, int first_axis, int last_axis, bool with_value) {
  const TensorInfo data = draft.info(x);
  std::string label = "pad";
  const auto amount = [&](const Index& at) {
    const int drawn = at[0] >= first_axis && at[0] <= last_axis ? draft.pick({0, 1, 1, 2, 3}) : 0;
    label += fmt::format(" {}", drawn);
    return drawn;
  };
  std::vector<TensorId> inputs = {
      x, draft.constant(Tensor::generate<int32_t>({data.shape.rank(), 2}, amount))};
  if (with_value) {
    inputs.push_back(draft.input_or_constant(draft.values({data.dtype, {}, data.quantization})));
  }
  return draft.add_alike(label, ops::Pad{}, inputs);
}

}  // namespace ferrule::conformance

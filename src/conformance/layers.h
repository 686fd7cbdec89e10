// Operators with random weights, from which the cases are put together.
#pragma once

#include <string>

#include "conformance/draft.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/reduction/reduce.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/resize_image.h"
#include "ops/spatial/window.h"

namespace ferrule::conformance {

struct Layer {
  Size2d kernel;
  ops::Window window = {.padding = Padding::same};
  Activation activation = Activation::none;
};

Activation any_activation(Draft& draft);
/// A window of any size, stride, dilation and padding that fits `image`.
Layer any_layer(Draft& draft, const Shape& image);
/// A square window as real networks have them: stride 1 or 2, and seldom dilated.
Layer usual_layer(Draft& draft, const Shape& image, int side);
std::string describe(const Layer& layer);

/// Of any rank, and now and then large enough for threads.
Shape elementwise_shape(Draft& draft);
/// The shape itself, or one that broadcasts to it.
Shape broadcast_source(Draft& draft, const Shape& shape);

TensorId conv(Draft& draft, TensorId image, int64_t outputs, const Layer& layer, int groups = 1);
TensorId depthwise(Draft& draft, TensorId image, const Layer& layer, int multiplier = 1);
TensorId fully_connected(Draft& draft, TensorId rows, int64_t outputs, Activation activation,
                         bool keep_dims = false);
TensorId pool(Draft& draft, TensorId image, ops::PoolKind kind, Layer layer);
TensorId unary(Draft& draft, TensorId x, ops::UnaryKind kind);
TensorId binary(Draft& draft, TensorId a, TensorId b, ops::BinaryKind kind,
                Activation activation = Activation::none);
TensorId reduce(Draft& draft, TensorId x, ops::ReduceKind kind, const Index& axes, bool keep_dims);
TensorId softmax(Draft& draft, TensorId x);
TensorId resize(Draft& draft, TensorId image, ops::ResizeKind kind, int64_t height, int64_t width);
TensorId reshape(Draft& draft, TensorId x, const Index& dimensions);
TensorId transpose(Draft& draft, TensorId x, const Index& permutation);
/// A float32 scalar constant.
TensorId number(Draft& draft, double value);
/// Pads each axis from `first_axis` up to `last_axis` by 0 to 3 on each side.
TensorId pad(Draft& draft, TensorId x, int first_axis, int last_axis, bool with_value = false);

}  // namespace ferrule::conformance

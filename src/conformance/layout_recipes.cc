// Graphs as importers of channels-first formats make them, for the passes to rewrite.
#include <algorithm>
#include <numeric>

#include "conformance/layers.h"
#include "conformance/recipes.h"
#include "ops/movement/concat.h"
#include "ops/movement/slice.h"
#include "ops/spatial/conv3d.h"
#include "ops/spatial/pool_nd.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::conformance {
namespace {

using enum ops::BinaryKind;

TensorId channels_first_conv(Draft& d, TensorId x, int64_t outputs) {
  const TensorId image = transpose(d, x, {0, 2, 3, 1});
  const Layer layer{.kernel = d.pick({Size2d{1, 1}, Size2d{3, 3}})};
  const auto channels = static_cast<int>(d.shape(image)[3]);
  const int groups = outputs % channels == 0 && d.one_in(2) ? channels : 1;
  return transpose(d, conv(d, image, outputs, layer, groups), {0, 3, 1, 2});
}

TensorId batch_norm(Draft& d, TensorId x) {
  for (const auto kind : {mul, d.pick({add, sub})}) {
    x = binary(d, x, d.constant(d.values(Shape{d.shape(x)[1], 1, 1})), kind);
  }
  return x;
}

void channels_first_block(Draft& d) {
  const int channels = d.integer(1, 9);
  const TensorId x = d.input({d.integer(1, 2), channels, d.integer(1, 7), d.integer(1, 7)});
  const TensorId inner = batch_norm(d, channels_first_conv(d, x, channels * d.integer(1, 2)));
  const TensorId y = channels_first_conv(d, unary(d, inner, ops::UnaryKind::relu), channels);
  const TensorId sum = binary(d, y, x, add);
  if (d.one_in(2)) reduce(d, sum, ops::ReduceKind::sum, {2, 3}, d.one_in(2));
}

/// The first layers of a network, on an image of a few planes.
void channels_first_stem(Draft& d) {
  const TensorId x =
      d.input({d.integer(1, 2), d.integer(1, 5), d.integer(3, 20), d.integer(3, 70)});
  TensorId image = transpose(d, x, {0, 2, 3, 1});
  if (d.one_in(3)) image = pad(d, image, 1, 2);
  image = conv(d, image, d.integer(1, 20), any_layer(d, d.shape(image)));
  if (d.one_in(2)) depthwise(d, image, Layer{.kernel = {3, 3}});
}

void channels_first_upsampling(Draft& d) {
  const TensorId x = d.input({1, d.integer(1, 9), d.integer(1, 7), d.integer(1, 7)});
  const TensorId image = transpose(d, x, {0, 2, 3, 1});
  const TensorId filter = d.weights({d.integer(1, 9), 2, 2, d.shape(x)[1]}, 0);
  const ops::TransposeConv op{.window = {.stride = {2, 2}}, .tail = Size2d{2, 2}};
  batch_norm(d,
             transpose(d, d.add_calibrated("transpose conv", op, {image, filter}), {0, 3, 1, 2}));
}

Shape volume_shape(Draft& d) {
  return {d.integer(1, 2), d.integer(1, 7), d.integer(5, 8), d.integer(5, 8), d.integer(5, 8)};
}

/// With too few channels for Winograd, whose error bound is known only for an image's convolution.
void volume_convolution(Draft& d) {
  const TensorId volume = transpose(d, d.input(volume_shape(d)), {0, 2, 3, 4, 1});
  ops::Conv3d op{.padding = d.pick({Padding::same, Padding::valid}),
                 .activation = any_activation(d),
                 .pads_first = d.one_in(2)};
  for (size_t axis = 0; axis < 3; ++axis) {
    op.stride[axis] = d.integer(1, 3);
    op.dilation[axis] = d.integer(1, 2);
    if (op.padding == Padding::valid)
      op.explicit_padding[axis] = {d.integer(0, 3), d.integer(0, 3)};
  }
  const int outputs = d.integer(1, 20);
  const TensorId filter = d.weights(
      {d.integer(1, 3), d.integer(1, 3), d.integer(1, 3), d.shape(volume)[4], outputs}, 4);
  d.add_calibrated("conv3d", op, {volume, filter, d.bias(volume, filter, outputs)});
}

void volume_pool(Draft& d) {
  ops::PoolNd op{.kind = d.pick({ops::PoolNdKind::max, ops::PoolNdKind::average}),
                 .padding = d.pick({Padding::same, Padding::valid, Padding::valid}),
                 .pads_first = d.one_in(2),
                 .counts_padding = d.one_in(4)};
  const bool is_valid = op.padding == Padding::valid;
  op.rounds_up = is_valid && d.one_in(2);
  while (op.axes.size() < 3) {
    ops::PoolNd::Axis& axis = op.axes.emplace_back();
    axis.size = d.integer(1, 3);
    axis.stride = d.integer(1, 3);
    if (is_valid)
      axis.explicit_padding = {d.integer(0, axis.size - 1), d.integer(0, axis.size - 1)};
  }
  d.add_alike("volume pool", op, {d.input(volume_shape(d))});
}

Index any_order(Draft& d, int rank) {
  Index order;
  for (int axis = 0; axis < rank; ++axis) {
    order.push_back(axis);
    std::swap(order[axis], order[d.integer(0, axis)]);
  }
  return order;
}

/// Joins two neighbouring axes, splits one in two, or adds one of dimension 1.
TensorId regroup(Draft& d, TensorId x) {
  const Shape shape = d.shape(x);
  std::vector<int64_t> dimensions(shape.begin(), shape.end());
  const auto at = dimensions.begin() + d.integer(0, shape.rank() - 1);
  if (shape.rank() > 2 && at + 1 != dimensions.end() && d.one_in(2)) {
    at[1] *= at[0];
    dimensions.erase(at);
  } else if (shape.rank() < 6) {
    const int64_t factor = *at % 2 == 0 ? 2 : 1;
    *at /= factor;
    dimensions.insert(at, factor);
  }
  return reshape(d, x, Index(dimensions));
}

TensorId every_other(Draft& d, TensorId x, int axis) {
  const Shape shape = d.shape(x);
  Index begin = Index::filled(shape.rank(), 0);
  Index steps = Index::filled(shape.rank(), 1);
  begin[axis] = d.integer(0, static_cast<int>(shape[axis]) - 1);
  steps[axis] = 2;
  return d.add_alike("slice", ops::StridedSlice{},
                     {x, d.integers(begin), d.integers(shape.extents()), d.integers(steps)});
}

TensorId any_step(Draft& d, TensorId x) {
  const Shape shape = d.shape(x);
  const int axis = d.integer(0, shape.rank() - 1);
  switch (d.integer(0, 9)) {
    case 0:
      return unary(d, x, ops::UnaryKind::abs);
    case 1: {
      Index dimensions = shape.extents();
      dimensions[axis] = 1;
      const Shape other(std::span(dimensions.begin() + d.integer(0, axis), dimensions.end()));
      return binary(d, x, d.input_or_constant(d.values(other)), add);
    }
    case 2:
      return d.add_alike("concat", ops::Concat{axis - shape.rank()}, {x, x});
    case 3:
      if (shape[axis] % 2 != 0) return every_other(d, x, axis);
      return d.add("split", ops::Split{axis}, {x}, {d.info(x), d.info(x)})[1];
    case 4:
      return pad(d, x, axis, axis);
    case 5:
      return reduce(d, x, ops::ReduceKind::sum, {axis}, shape.rank() < 3 || d.one_in(2));
    case 6:
    case 7:
      return regroup(d, x);
    default:
      return transpose(d, x, any_order(d, shape.rank()));
  }
}

/// Enough for workers to share.
void large_transpose(Draft& d) {
  const TensorId x =
      d.input({d.integer(1, 2), d.integer(2, 21), d.integer(40, 70), d.integer(9, 50)});
  transpose(d, x, any_order(d, 4));
}

void transposed_chain(Draft& d) {
  TensorId x = d.input({d.integer(1, 3), d.integer(1, 6), d.integer(1, 4), d.integer(1, 6)});
  x = transpose(d, x, d.one_in(2) ? Index{0, 3, 1, 2} : any_order(d, 4));
  for (int steps = d.integer(3, 8); steps > 0; --steps) x = any_step(d, x);
}

}  // namespace

std::vector<Recipe> layout_recipes() {
  using enum Numbers;
  return {
      {"channels_first_block", {real, whole, int8}, channels_first_block},
      {"channels_first_stem", {real, whole}, channels_first_stem},
      {"channels_first_upsampling", {real, int8}, channels_first_upsampling},
      {"volume_convolution", {real, whole}, volume_convolution},
      {"volume_pool", {real, non_finite}, volume_pool},
      {"large_transpose", {real, int8}, large_transpose},
      {"transposed_chain", {real, whole, int8}, transposed_chain},
  };
}

}  // namespace ferrule::conformance

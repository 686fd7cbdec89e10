#include "ops/spatial/unpool.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/numeric_types.h"
#include "ops/core/op.h"
#include "ops/movement/common.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {
namespace {

void check_pool_window(const Window& window, const Size2d& size, const Shape& image) {
  window.validate(image, size.height, size.width);
  if (window.dilation != Size2d{}) fail(ErrorCode::unsupported, "a pool cannot be dilated");
}

/// The axis of the pool that a MaxUnpool undoes.
WindowAxis pooled_axis(int64_t large, int64_t small, int64_t kernel, int64_t stride) noexcept {
  const int64_t reach = (small - 1) * stride + kernel;
  return {large, small, kernel, stride, 1, std::max<int64_t>(reach - large, 0) / 2};
}

Status unpool_to_taps(const MaxUnpool& op, const EvalContext& context) noexcept {
  const Shape& small = context.input(0).shape;
  const Shape& large = context.output().shape;
  const WindowAxis y = pooled_axis(large[1], small[1], op.size.height, op.window.stride.height);
  const WindowAxis x = pooled_axis(large[2], small[2], op.size.width, op.window.stride.width);
  int64_t at = 0;
  for (const Index& index : small.indices()) {
    const auto tap = saturate<int64_t>(context.in<float>(1)[at]);
    if (tap < 0 || tap >= y.kernel * x.kernel) return {"an index is outside its window", tap};
    const int64_t row = y.source(index[1], tap / x.kernel);
    const int64_t column = x.source(index[2], tap % x.kernel);
    if (y.inside(row) && x.inside(column)) {
      context.out<float>()[((index[0] * y.input + row) * x.input + column) * large[3] + index[3]] =
          context.in<float>(0)[at];
    }
    ++at;
  }
  return {};
}

Status unpool_to_positions(const EvalContext& context) noexcept {
  const Shape& small = context.input(0).shape;
  const int64_t small_image = small.product(1, 4);
  const int64_t large_image = context.output().shape.product(1, 4);
  for (int64_t at = 0; at < small.element_count(); ++at) {
    const int64_t position = context.in<int32_t>(1)[at];
    if (position < 0 || position >= large_image) return {"an index is outside its image", position};
    context.out<float>()[at / small_image * large_image + position] = context.in<float>(0)[at];
  }
  return {};
}

}  // namespace

void MaxPoolWithTaps::list_attributes(Attributes& list) const {
  list.add("size", size);
  window.list_attributes(list);
  list.add("activation", enumerator_name(activation));
}

void MaxPoolWithTaps::infer(InferContext& context) const {
  context.expect_operands(1, 0, 2);
  expect_one_type(context, 1, {DType::float32});
  movement::expect_same_type(context);
  const Shape& image = context.input(0).shape;
  check_pool_window(window, size, image);
  const auto [y, x] = window.place(image, size.height, size.width);
  std::ranges::fill(context.output_shapes, Shape{image[0], y.output, x.output, image[3]});
}

Status MaxPoolWithTaps::evaluate(const EvalContext& context) const noexcept {
  const Shape& image = context.input(0).shape;
  const auto [y, x] = window.place(image, size.height, size.width);
  const Range<float> range = activation_range(activation);
  int64_t at = 0;
  for (const Index& index : context.output().shape.indices()) {
    const TapRange rows = y.taps_inside(index[1]);
    const TapRange columns = x.taps_inside(index[2]);
    float best = least<float>();
    int64_t best_tap = rows.first * x.kernel + columns.first;
    for (int64_t row = rows.first; row < rows.last; ++row) {
      for (int64_t column = columns.first; column < columns.last && !std::isnan(best); ++column) {
        const int64_t pixel =
            (index[0] * y.input + y.source(index[1], row)) * x.input + x.source(index[2], column);
        const float value = context.in<float>(0)[pixel * image[3] + index[3]];
        if (value <= best) continue;
        best = value;
        best_tap = row * x.kernel + column;
      }
    }
    context.out<float>(0)[at] = range.clamp(best);
    context.out<float>(1)[at++] = static_cast<float>(best_tap) + 0.1F;
  }
  return {};
}

void MaxPoolWithTaps::bound(const BoundContext& context) const { bound_choices(context); }

int64_t MaxPoolWithTaps::macs(const Operands& operands) const {
  const Shape& image = operands.input(0).shape;
  const int64_t taps =
      std::min<int64_t>(size.height, image[1]) * std::min<int64_t>(size.width, image[2]);
  return checked_multiply(operands.output().shape.element_count(), taps)
      .value_or(std::numeric_limits<int64_t>::max());
}

void MaxUnpool::list_attributes(Attributes& list) const {
  list.add("size", size);
  window.list_attributes(list);
}

void MaxUnpool::infer(InferContext& context) const {
  context.expect_operands(2);
  expect_one_type(context, 1, {DType::float32});
  const Shape& small = context.input(0).shape;
  const TensorInfo& places = context.input(1);
  if (places.dtype != DType::float32 && places.dtype != DType::int32) refuse_types(context);
  if (places.shape != small) fail(ErrorCode::invalid_model, "its inputs must have one shape");
  // A window may be larger than the pooled image, as it may be for SAME padding.
  check_pool_window({window.stride, window.dilation, Padding::same}, size, small);
  const auto unpooled = [&](int64_t dimension, int64_t kernel, int64_t stride) {
    const int64_t strides = movement::scaled_dimension(dimension, stride);
    if (places.dtype == DType::float32) return movement::scaled_dimension(dimension, kernel);
    return window.padding == Padding::same || dimension == 0 ? strides : strides - stride + kernel;
  };
  context.output_shapes[0] = {small[0], unpooled(small[1], size.height, window.stride.height),
                              unpooled(small[2], size.width, window.stride.width), small[3]};
}

Status MaxUnpool::evaluate(const EvalContext& context) const noexcept {
  movement::clear_output(context);
  return context.input(1).dtype == DType::float32 ? unpool_to_taps(*this, context)
                                                  : unpool_to_positions(context);
}

void MaxUnpool::bound(const BoundContext& context) const { bound_choices(context); }

}  // namespace ferrule::ops

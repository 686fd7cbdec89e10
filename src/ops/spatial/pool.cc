#include "ops/spatial/pool.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/quantization/requantize.h"
#include "ops/reduction/group_statistics.h"

namespace ferrule::ops {
namespace {

/// Calls `visit(output_at, count, for_each)` for each output, with the `count` inputs under its
/// window as ops/reduction/group_statistics.h takes them. Without dilation every window holds at
/// least one.
template <typename Visitor>
void for_each_window(const Pool& pool, const Operands& operands, const Visitor& visit) {
  const Shape& image = operands.input(0).shape;
  if (image.element_count() == 0) return;
  const WindowGeometry geometry = pool.window.place(image, pool.size.height, pool.size.width);
  const WindowAxis& y = geometry.y;
  const WindowAxis& x = geometry.x;
  int64_t output_at = 0;
  for (int64_t row = 0; row < image[0] * y.output; ++row) {
    const int64_t batch = row / y.output;
    const int64_t out_y = row % y.output;
    const TapRange y_taps = y.taps_inside(out_y);
    for (int64_t out_x = 0; out_x < x.output; ++out_x) {
      const TapRange x_taps = x.taps_inside(out_x);
      for (int64_t channel = 0; channel < image[3]; ++channel) {
        visit(output_at++, y_taps.size() * x_taps.size(), [&](const auto& take) {
          for (int64_t tap_y = y_taps.first; tap_y < y_taps.last; ++tap_y) {
            const int64_t line = (batch * y.input + y.source(out_y, tap_y)) * x.input;
            for (int64_t tap_x = x_taps.first; tap_x < x_taps.last; ++tap_x) {
              take((line + x.source(out_x, tap_x)) * image[3] + channel);
            }
          }
        });
      }
    }
  }
}

float average(double total, int64_t count) {
  return static_cast<float>(total / static_cast<double>(count));
}

/// The average of stored values. A tie goes away from 0, wherever the zero point is.
int32_t average(int64_t total, int64_t count) {
  return static_cast<int32_t>(divide_rounding(total, count));
}

template <typename T, typename Wide>
void pool_values(const Pool& pool, const EvalContext& context, Range<Wide> range) {
  const T* input = context.in<T>(0);
  for_each_window(pool, context, [&](int64_t at, int64_t count, const auto& for_each) {
    const Wide value = pool.kind == PoolKind::max ? largest_of(input, for_each)
                                                  : average(total_of(input, for_each), count);
    context.out<T>()[at] = static_cast<T>(range.clamp(value));
  });
}

template <typename ForEach>
double root_mean_square(const float* values, int64_t count, const ForEach& for_each) {
  double total = 0;
  for_each([&](int64_t at) { total += double{values[at]} * values[at]; });
  return std::sqrt(total / static_cast<double>(count));
}

void pool_l2(const Pool& pool, const EvalContext& context) {
  const Range<float> range = activation_range(pool.activation);
  for_each_window(pool, context, [&](int64_t at, int64_t count, const auto& for_each) {
    const double value = root_mean_square(context.in<float>(0), count, for_each);
    context.out<float>()[at] = range.clamp(static_cast<float>(value));
  });
}

/// The result is a norm, so it moves by at most the norm of the errors. The root halves the
/// relative error of the sum, and turns what underflow takes from the squares into its own root.
template <typename ForEach>
float bound_l2(const BoundContext& context, int64_t count, const ForEach& for_each) {
  const float* errors = context.input_errors[0];
  const double inherited = errors == nullptr ? 0 : root_mean_square(errors, count, for_each);
  return rounded_bound(root_mean_square(context.in<float>(0), count, for_each),
                       inherited + std::sqrt(2 * kUnderflowError),
                       context.sum_error(count) / 2 + kRoundingError);
}

}  // namespace

std::string_view Pool::op_name() const noexcept {
  // clang-format off
  switch (kind) {
    case PoolKind::average: return "average_pool";
    case PoolKind::max:     return "max_pool";
    case PoolKind::l2:      return "l2_pool";
  }
  // clang-format on
  return {};
}

void Pool::list_attributes(Attributes& list) const {
  list.add("size", size);
  window.list_attributes(list);
  list.add("activation", enumerator_name(activation));
}

void Pool::infer(InferContext& context) const {
  context.expect_operands(1);
  expect_one_type(context, 1, {DType::float32, DType::int8, DType::uint8, DType::int16});
  if (kind == PoolKind::l2) expect_one_type(context, 1, {DType::float32});
  expect_no_channel_scales(context, 1);
  const Shape& image = context.input(0).shape;
  window.validate(image, size.height, size.width);
  if (window.dilation != Size2d{}) fail(ErrorCode::unsupported, "a pool cannot be dilated");
  const auto [y, x] = window.place(image, size.height, size.width);
  for (const WindowAxis& axis : {y, x}) {
    if (axis.output > 0 &&
        (axis.taps_inside(0).size() == 0 || axis.taps_inside(axis.output - 1).size() == 0)) {
      fail(ErrorCode::unsupported, "one of its {}x{} windows lies wholly in the padding",
           size.height, size.width);
    }
  }
  context.output_shapes[0] = {image[0], y.output, x.output, image[3]};
  // A window, unlike a filter, takes no room in the file, so a few bytes could ask for hours of
  // work.
  const double reads =
      static_cast<double>(context.output_shapes[0].element_count()) *
      static_cast<double>(std::min(y.kernel, y.input) * std::min(x.kernel, x.input));
  if (reads > 0x1p36) {
    fail(ErrorCode::unsupported,
         "its {}x{} windows read {:.2g} values in all, over the limit of 2^36", size.height,
         size.width, reads);
  }
}

Status Pool::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& output = context.output();
  if (kind == PoolKind::l2) {
    pool_l2(*this, context);
  } else if (output.dtype == DType::float32) {
    pool_values<float>(*this, context, activation_range(activation));
  }
  visit_among<int8_t, uint8_t, int16_t>(output.dtype, [&]<typename T>(T) {
    pool_values<T>(*this, context, activation_range(activation, output));
  });
  return {};
}

void Pool::bound(const BoundContext& context) const {
  for_each_window(*this, context, [&](int64_t at, int64_t count, const auto& for_each) {
    float& error = context.output_errors[0][at];
    if (kind == PoolKind::max) {
      error = bound_largest(context, for_each);
    } else if (kind == PoolKind::average) {
      error = bound_total(context, count, /*mean=*/true, for_each);
    } else {
      error = bound_l2(context, count, for_each);
    }
  });
}

}  // namespace ferrule::ops

// What pools and reductions share. Each function takes `for_each`, which calls its argument with
// the position of every input element that goes into one output.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "ops/core/any_float.h"
#include "ops/core/context.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"

namespace ferrule::ops {

template <typename T, typename ForEach>
T largest_of(const T* values, const ForEach& for_each) noexcept {
  T largest = least<T>();
  for_each([&](int64_t at) { largest = larger(largest, values[at]); });
  return largest;
}

/// The sum: a double for floats; for integers an int64, which wraps.
template <typename T, typename ForEach>
auto total_of(const T* values, const ForEach& for_each) noexcept {
  using Total = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  Wrapping total = 0;
  for_each([&](int64_t at) { total += static_cast<Wrapping>(values[at]); });
  return static_cast<Total>(total);
}

/// Taking the largest is exact, so it only passes on its input's error.
template <typename ForEach>
float bound_largest(const BoundContext& context, const ForEach& for_each) noexcept {
  const float* errors = context.input_errors[0];
  return errors == nullptr ? 0.0F : std::max(0.0F, largest_of(errors, for_each));
}

/// The error bound of the sum of `count` values, divided by `count` if it is a `mean`.
template <typename ForEach>
float bound_total(const BoundContext& context, int64_t count, bool mean,
                  const ForEach& for_each) noexcept {
  double magnitude = 0;
  double inherited = 0;
  for_each([&](int64_t at) {
    magnitude += std::abs(float_at(context.input(0).dtype, context.input_data[0], at));
    inherited += context.input_error(0, at) + kUnderflowError;
  });
  // The two roundings of x * (1 / count) are within the two that sum_error() has to spare.
  const double divisor = mean ? static_cast<double>(count) : 1;
  return rounded_bound(magnitude / divisor, inherited / divisor, context.sum_error(count));
}

}  // namespace ferrule::ops

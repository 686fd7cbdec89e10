// Reductions of one group of plain numbers, which is given as ops/reduction/group_statistics.h
// describes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "ops/reduction/group_statistics.h"
#include "ops/reduction/reduce.h"

namespace ferrule::ops {

/// Floats are summed and multiplied in float64, and integers wrap.
template <typename T>
using Accumulator = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

/// For any kind but `all` and `any`, over `count` values.
template <typename T, typename ForEach>
T fold(ReduceKind kind, const T* values, int64_t count, const ForEach& for_each) noexcept {
  if (kind == ReduceKind::max) return largest_of(values, for_each);
  if (kind == ReduceKind::min) {
    using Limits = std::numeric_limits<T>;
    T smallest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    for_each([&](int64_t at) { smallest = smaller(smallest, values[at]); });
    return smallest;
  }
  if (kind == ReduceKind::prod) {
    Accumulator<T> product = 1;
    for_each([&](int64_t at) { product *= static_cast<Accumulator<T>>(values[at]); });
    return static_cast<T>(product);
  }
  const auto total = total_of(values, for_each);
  // The mean of no floats is NaN, and that of no integers is 0.
  if (kind == ReduceKind::sum || (std::is_integral_v<T> && count == 0))
    return static_cast<T>(total);
  return static_cast<T>(total / static_cast<decltype(total)>(count));
}

/// The bound on fold() of the first input. It takes a product's partial results to stay within the
/// normal range of float32.
template <typename ForEach>
float bound_fold(ReduceKind kind, const BoundContext& context, int64_t count,
                 const ForEach& for_each) noexcept {
  if (kind == ReduceKind::max || kind == ReduceKind::min) return bound_largest(context, for_each);
  if (kind != ReduceKind::prod) {
    return bound_total(context, count, kind == ReduceKind::mean, for_each);
  }
  double product = 1;
  double inherited = 0;
  for_each([&](int64_t at) {
    const double factor = float_at(context.input(0).dtype, context.input_data[0], at);
    inherited = product_error(product, inherited, factor, context.input_error(0, at));
    product *= factor;
  });
  // One rounding for each factor, as a sum has one for each term.
  return rounded_bound(product, inherited, context.sum_error(count));
}

}  // namespace ferrule::ops

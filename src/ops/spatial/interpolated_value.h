#pragma once

#include <cmath>
#include <cstdint>

#include "ops/core/context.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"

namespace ferrule::ops {

/// One interpolated value: a weighted sum of elements of the float32 input 0, with its error bound.
class Blend {
 public:
  /// `errors` are those of the input, or null.
  Blend(const EvalContext& context, const float* errors) noexcept
      : values_(context.in<float>(0)), errors_(errors) {}

  void add(int64_t at, double weight) noexcept {
    const double value = values_[at];
    peak_ = larger(peak_, std::abs(value));
    ++terms_;
    if (weight == 0) return;  // An infinite neighbour takes no part.
    total_ += weight * value;
    if (errors_ != nullptr) inherited_ += std::abs(weight) * errors_[at];
    magnitude_ += std::abs(weight * value);
  }
  void add_constant(double value) noexcept { total_ += value; }

  float value() const noexcept { return static_cast<float>(total_); }
  /// `shift` is how far the position may be off, in elements, summed over the axes. No filter here
  /// changes by more than four times its largest value from one element to the next.
  float bound(const BoundContext& context, double shift) const noexcept {
    const double weights = 4 * (shift + kPolynomialError) * peak_;
    return rounded_bound(magnitude_, inherited_ + weights, context.sum_error(terms_));
  }

 private:
  const float* values_;
  const float* errors_;
  double total_ = 0;
  double magnitude_ = 0;
  double inherited_ = 0;
  double peak_ = 0;
  int64_t terms_ = 0;
};

/// How far float32 arithmetic may move a position along an axis of this dimension.
inline double position_error(int64_t dimension) noexcept {
  return 4 * kRoundingError * static_cast<double>(dimension);
}

}  // namespace ferrule::ops

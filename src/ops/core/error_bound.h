// What the op types' bound() functions share. Rounding errors are counted in units of
// kUnitRoundoff, half an ULP at most, and include the reference's own rounding to float32.
#pragma once

#include <cmath>
#include <limits>

#include "ops/core/context.h"

namespace ferrule::ops {

/// One correctly rounded operation, here and in the reference.
inline constexpr double kRoundingError = 2 * kUnitRoundoff;
/// A polynomial exp, logistic or tanh: 4 ULP, and one for the reference.
inline constexpr double kPolynomialError = 10 * kUnitRoundoff;
/// What one operation loses on a processor that flushes subnormal numbers to zero.
inline constexpr double kUnderflowError = std::numeric_limits<float>::min();

/// A bound as it is stored: never rounded down, and infinite where the arithmetic gave NaN.
inline float stored_bound(double error) noexcept {
  if (std::isnan(error)) return std::numeric_limits<float>::infinity();
  return static_cast<float>(error * (1 + kRoundingError));
}

/// How far a * b can move when a and b move by at most their errors.
inline double product_error(double a, double a_error, double b, double b_error) noexcept {
  return std::abs(a) * b_error + (std::abs(b) + b_error) * a_error;
}

/// The bound on a result: the error `inherited` from its inputs, plus its own rounding error, which
/// is `relative` to its magnitude.
inline float rounded_bound(double result, double inherited, double relative) noexcept {
  return stored_bound(inherited + relative * (std::abs(result) + inherited) + kUnderflowError);
}

}  // namespace ferrule::ops

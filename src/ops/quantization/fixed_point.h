// Fixed-point arithmetic. "Qm.n" is an int32 with m integer bits and n fraction bits. The order of
// the roundings is part of each function's contract, since it decides the bits of quantized models.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace ferrule::ops {

/// a * b / 2^31, ties up. The operands must not both be the lowest int32.
constexpr int32_t multiply_q31(int32_t a, int32_t b) noexcept {
  return static_cast<int32_t>((int64_t{a} * b + (int64_t{1} << 30)) >> 31);
}

/// value / 2^bits, ties away from zero, for bits in [0, 62].
constexpr int32_t rounding_shift_right(int32_t value, int bits) noexcept {
  if (bits == 0) return value;
  const int64_t half = int64_t{1} << (bits - 1);
  return static_cast<int32_t>((value + half - (value < 0 ? 1 : 0)) >> bits);
}

/// value * 2^bits, clamped to the range of T, for bits in [0, 31].
template <typename T>
constexpr T saturating_shift_left(T value, int bits) noexcept {
  using Limits = std::numeric_limits<T>;
  return static_cast<T>(std::clamp<int64_t>(int64_t{value} << bits, Limits::min(), Limits::max()));
}

/// value / divisor, ties away from zero, for a positive divisor.
constexpr int64_t divide_rounding(int64_t value, int64_t divisor) noexcept {
  return (value + (value < 0 ? -divisor : divisor) / 2) / divisor;
}

/// exp(x) in Q0.31, for x <= 0 in Q5.26.
int32_t fixed_exp(int32_t x) noexcept;

/// mantissa * 2^(-31 - exponent).
struct FixedReciprocal {
  int32_t mantissa;
  int exponent;
};

/// 1 / value, for a positive integer.
FixedReciprocal fixed_reciprocal(int32_t value) noexcept;

}  // namespace ferrule::ops

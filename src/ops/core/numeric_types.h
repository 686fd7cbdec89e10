// The element types of the arithmetic op types: checks for infer(), dispatch for evaluate().
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>

#include "ops/core/context.h"

namespace ferrule::ops {

constexpr bool is_8_bit(DType dtype) noexcept {
  return dtype == DType::int8 || dtype == DType::uint8;
}

/// Throws `unsupported`, with the types of all the operands.
[[noreturn]] void refuse_types(const Operands& operands);

/// Throws unless the first `input_count` inputs and the output share one of the `allowed` types.
void expect_one_type(const Operands& operands, size_t input_count,
                     std::initializer_list<DType> allowed);

/// Throws unless the first `input_count` inputs and the output have one scale each if they are
/// 8-bit, and none otherwise.
void expect_8_bit_scales(const Operands& operands, size_t input_count);

/// For operators that work on stored values: throws if one of the first `input_count` inputs, or
/// the output, has a scale per channel.
void expect_no_channel_scales(const Operands& operands, size_t input_count);

/// Calls `visitor(T{})` with the one of `Types` that stores `dtype`.
template <typename... Types, typename Visitor>
void visit_among(DType dtype, const Visitor& visitor) {
  ((dtype == dtype_of<Types>() ? visitor(Types{}) : void()), ...);
}

/// A value that no other is below: where a search for the largest starts.
template <typename T>
constexpr T least() noexcept {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_infinity) return -Limits::infinity();
  return Limits::lowest();
}

/// As std::max, but NaN if either value is.
template <typename T>
T larger(T a, T b) noexcept {
  return a > b || std::isnan(a) ? a : b;
}

/// As std::min, but NaN if either value is.
template <typename T>
T smaller(T a, T b) noexcept {
  return a < b || std::isnan(a) ? a : b;
}

}  // namespace ferrule::ops

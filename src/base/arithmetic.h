#pragma once

#include <concepts>
#include <optional>
#include <type_traits>

namespace ferrule {

/// For a >= 0 and b > 0.
template <std::integral T>
constexpr T divide_up(T a, std::type_identity_t<T> b) noexcept {
  return (a + b - 1) / b;
}

template <std::integral T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) noexcept {
  return divide_up(value, multiple) * multiple;
}

/// Nothing when the result overflows: for sizes that come from a file.
template <std::integral T>
constexpr std::optional<T> checked_add(T a, std::type_identity_t<T> b) noexcept {
  T sum{};
  return __builtin_add_overflow(a, b, &sum) ? std::nullopt : std::optional(sum);
}

template <std::integral T>
constexpr std::optional<T> checked_multiply(T a, std::type_identity_t<T> b) noexcept {
  T product{};
  return __builtin_mul_overflow(a, b, &product) ? std::nullopt : std::optional(product);
}

}  // namespace ferrule

#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "ferrule/export.h"

namespace ferrule {

/// Element types, named as in NumPy.
enum class DType : uint8_t {
  boolean,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  complex64,
};

/// An IEEE 754 half. It only stores a value: arithmetic goes through float.
struct FERRULE_API Float16 {
  uint16_t bits = 0;

  Float16() = default;
  /// Rounds to nearest, ties to even.
  explicit Float16(double value) noexcept;
  explicit operator float() const noexcept;
  explicit operator double() const noexcept { return static_cast<float>(*this); }
};

/// Laid out as std::complex<float>. Like Float16 it only stores a value, and as in NumPy a
/// conversion to a real number drops the imaginary part.
struct Complex64 {
  float real = 0;
  float imag = 0;

  Complex64() = default;
  explicit Complex64(double real_part, double imaginary_part = 0) noexcept
      : real(static_cast<float>(real_part)), imag(static_cast<float>(imaginary_part)) {}
  explicit operator float() const noexcept { return real; }
  explicit operator double() const noexcept { return real; }
  friend bool operator==(const Complex64&, const Complex64&) = default;
};

/// Calls `visitor(T{})` with the C++ type T that stores `dtype`.
template <typename Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, const Visitor& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::boolean: return visitor(bool{});
    case DType::int8:    return visitor(int8_t{});
    case DType::uint8:   return visitor(uint8_t{});
    case DType::int16:   return visitor(int16_t{});
    case DType::uint16:  return visitor(uint16_t{});
    case DType::int32:   return visitor(int32_t{});
    case DType::uint32:  return visitor(uint32_t{});
    case DType::int64:   return visitor(int64_t{});
    case DType::uint64:  return visitor(uint64_t{});
    case DType::float16: return visitor(Float16{});
    case DType::float32: return visitor(float{});
    case DType::complex64: return visitor(Complex64{});
    case DType::float64: break;
  }
  // clang-format on
  return visitor(double{});
}

/// The element type that the C++ type T stores.
template <typename T>
consteval DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<U, Float16>) {
    return DType::float16;
  } else if constexpr (std::is_same_v<U, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<U, double>) {
    return DType::float64;
  } else if constexpr (std::is_same_v<U, Complex64>) {
    return DType::complex64;
  } else {
    static_assert(std::is_integral_v<U>, "not a tensor element type");
    constexpr bool kSigned = std::is_signed_v<U>;
    if (sizeof(U) == 1) return kSigned ? DType::int8 : DType::uint8;
    if (sizeof(U) == 2) return kSigned ? DType::int16 : DType::uint16;
    if (sizeof(U) == 4) return kSigned ? DType::int32 : DType::uint32;
    return kSigned ? DType::int64 : DType::uint64;
  }
}

/// Bytes per element.
constexpr size_t dtype_size(DType dtype) noexcept {
  return visit_dtype(dtype, [](auto element) { return sizeof(element); });
}

constexpr bool is_float(DType dtype) noexcept {
  return dtype == DType::float16 || dtype == DType::float32 || dtype == DType::float64;
}

/// NumPy's name: "float32", "bool", ...
FERRULE_API std::string_view to_string(DType dtype) noexcept;

}  // namespace ferrule

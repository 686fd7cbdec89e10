#include "ferrule/dtype.h"

#include <array>
#include <bit>
#include <cmath>

namespace ferrule {
namespace {

constexpr uint16_t kHalfSign = 0x8000;
constexpr uint16_t kHalfInfinity = 0x7C00;
constexpr uint16_t kHalfNan = 0x7E00;
constexpr int kHalfFractionBits = 10;
constexpr int kHalfMinExponent = -14;

uint16_t half_magnitude(double magnitude) {
  if (std::isnan(magnitude)) return kHalfNan;
  if (magnitude >= 65520.0) return kHalfInfinity;  // Halfway from the largest half to 2^16.
  const int exponent = magnitude < 0x1p-14 ? kHalfMinExponent : std::ilogb(magnitude);
  // The significand's leading 1, and a carry from rounding, both add to the exponent field.
  const double significand = std::nearbyint(std::ldexp(magnitude, kHalfFractionBits - exponent));
  return static_cast<uint16_t>(((exponent - kHalfMinExponent) << kHalfFractionBits) +
                               static_cast<int>(significand));
}

}  // namespace

Float16::Float16(double value) noexcept
    : bits(static_cast<uint16_t>(half_magnitude(std::abs(value)) |
                                 (std::signbit(value) ? kHalfSign : 0))) {}

Float16::operator float() const noexcept {
  const uint32_t magnitude = bits & ~uint32_t{kHalfSign};
  const uint32_t aligned = magnitude << 13;  // Exponent and fraction in a float's positions.
  float value = 0;
  if (magnitude >= kHalfInfinity) {
    value = std::bit_cast<float>(aligned | 0x7F800000U);
  } else if (magnitude >> kHalfFractionBits == 0) {
    value = static_cast<float>(magnitude) * 0x1p-24F;
  } else {
    value = std::bit_cast<float>(aligned + ((127U - 15U) << 23));  // The exponent biases differ.
  }
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) | uint32_t{bits} >> 15 << 31);
}

std::string_view to_string(DType dtype) noexcept {
  static constexpr std::array<std::string_view, 13> kNames = {
      "bool",  "int8",   "uint8",   "int16",   "uint16",  "int32",    "uint32",
      "int64", "uint64", "float16", "float32", "float64", "complex64"};
  return kNames[static_cast<size_t>(dtype)];
}

}  // namespace ferrule

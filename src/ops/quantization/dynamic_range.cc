#include "ops/quantization/dynamic_range.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>

namespace ferrule::ops {
namespace {

/// Taken from the end of the range that gives the smaller rounding error.
int32_t zero_point_of(float low, float high, double scale) noexcept {
  const double below = -low / scale;
  const double above = high / scale;
  const double exact = 128 + below < 127 + above ? below - 128 : 127 - above;
  return static_cast<int32_t>(std::round(std::clamp(exact, -128.0, 127.0)));
}

}  // namespace

RowQuantizer::RowQuantizer(float low, float high, InputRange range) noexcept {
  const float width = range == InputRange::symmetric ? std::max(-low, high) : high - low;
  if (std::isnan(low) || std::isnan(high) || std::isinf(width)) {
    quantization.scale = std::numeric_limits<float>::quiet_NaN();
  } else if (width > 0 && range == InputRange::symmetric) {
    quantization.scale = width / 127;
    factor = 127 / width;
    lowest = -127;
  } else if (range == InputRange::whole_tensor) {
    if (const float scale = width / 255; scale > 0) {
      const float zero_point = std::nearbyint(std::clamp(-low / scale, 0.0F, 255.0F));
      quantization = {scale, static_cast<int32_t>(zero_point) - 128};
      factor = 1 / scale;
      divides = true;
    }
  } else if (const double scale = width / 255.0; width > 0) {
    quantization = {static_cast<float>(scale), zero_point_of(low, high, scale)};
    factor = 1 / quantization.scale;
  }
  // The factor of a subnormal range is infinite, and 0 times that would be NaN.
  factor = std::min(factor, std::numeric_limits<float>::max());
}

void RowQuantizer::store(std::span<const float> values, int8_t* stored) const noexcept {
  if (factor == 0) {
    std::fill_n(stored, values.size(), int8_t{0});
    return;
  }
  const auto put = [stored, zero = quantization.zero_point, low = lowest](size_t i, float steps) {
    stored[i] = static_cast<int8_t>(std::clamp(static_cast<int32_t>(steps) + zero, low, 127));
  };
  if (divides) {
    for (size_t i = 0; i < values.size(); ++i)
      put(i, std::nearbyint(values[i] / quantization.scale));
    return;
  }
  const size_t end_of_groups = grouped(values.size());
  const float per_unit = factor;  // A copy, which stores of bytes cannot alias.
  for (size_t i = 0; i < end_of_groups; ++i) {
    const float steps = values[i] * per_unit;
    put(i, steps + std::copysign(0.5F, steps));
  }
  for (size_t i = end_of_groups; i < values.size(); ++i) put(i, std::round(values[i] * per_unit));
}

RowQuantization quantize_row(std::span<const float> values, InputRange range,
                             int8_t* stored) noexcept {
  float low = 0;
  float high = 0;
  bool has_nan = false;
  for (const float value : values) {
    low = std::min(low, value);
    high = std::max(high, value);
    has_nan |= std::isnan(value);
  }
  const RowQuantizer quantizer(has_nan ? std::numeric_limits<float>::quiet_NaN() : low, high,
                               range);
  quantizer.store(values, stored);
  return quantizer.quantization;
}

int32_t bias_in_steps(float bias, float step) noexcept {
  const double steps = std::floor(bias / step);
  return std::isnan(steps) ? 0
                           : static_cast<int32_t>(std::clamp<double>(steps, INT32_MIN, INT32_MAX));
}

int32_t dot_product(std::span<const int8_t> stored, int32_t zero_point,
                    const int8_t* weights) noexcept {
  uint32_t sum = 0;
  for (size_t i = 0; i < stored.size(); ++i) {
    // The difference fits 16 bits, and saying so lets the compiler pair the products.
    sum += static_cast<uint32_t>(static_cast<int16_t>(stored[i] - zero_point) * weights[i]);
  }
  return static_cast<int32_t>(sum);
}

std::string_view enumerator_name(InputRange value) noexcept {
  // clang-format off
  switch (value) {
    case InputRange::symmetric:    return "symmetric";
    case InputRange::asymmetric:   return "asymmetric";
    case InputRange::whole_tensor: return "whole_tensor";
  }
  // clang-format on
  return {};
}

}  // namespace ferrule::ops

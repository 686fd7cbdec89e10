#include "ops/dynamic_range.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>

namespace ferrule::ops {
namespace {

/// Stores round(value * factor) + zero_point, limited to [lowest, 127].
void store_steps(std::span<const float> values, float factor, int32_t zero_point, int32_t lowest,
                 int8_t* stored) noexcept {
  // The factor of a subnormal range is infinite, and 0 times that would be NaN.
  factor = std::min(factor, std::numeric_limits<float>::max());
  const auto store = [&](size_t i, float steps) {
    stored[i] =
        static_cast<int8_t>(std::clamp(static_cast<int32_t>(steps) + zero_point, lowest, 127));
  };
  // LiteRT rounds whole groups of 8 by adding a half, which also takes 0.49999997 to 1.
  const size_t grouped = values.size() / 8 * 8;
  for (size_t i = 0; i < grouped; ++i) {
    const float steps = values[i] * factor;
    store(i, steps + std::copysign(0.5F, steps));
  }
  for (size_t i = grouped; i < values.size(); ++i) store(i, std::round(values[i] * factor));
}

/// Taken from the end of the range that gives the smaller rounding error.
int32_t zero_point_of(float low, float high, double scale) noexcept {
  const double below = -low / scale;
  const double above = high / scale;
  const double exact = 128 + below < 127 + above ? below - 128 : 127 - above;
  return static_cast<int32_t>(std::round(std::clamp(exact, -128.0, 127.0)));
}

}  // namespace

RowQuantization quantize_row(std::span<const float> values, InputRange range,
                             int8_t* stored) noexcept {
  float low = 0;
  float high = 0;
  bool is_finite = true;
  for (const float value : values) {
    low = std::min(low, value);
    high = std::max(high, value);
    is_finite &= std::isfinite(value);
  }
  const float width = range == InputRange::symmetric ? std::max(-low, high) : high - low;
  is_finite &= std::isfinite(width);
  if (!is_finite || width == 0) {
    std::fill_n(stored, values.size(), int8_t{0});
    return {.scale = is_finite ? 1 : std::numeric_limits<float>::quiet_NaN()};
  }
  if (range == InputRange::symmetric) {
    store_steps(values, 127 / width, 0, -127, stored);
    return {.scale = width / 127};
  }
  const double scale = width / 255.0;
  const RowQuantization result{static_cast<float>(scale), zero_point_of(low, high, scale)};
  const float factor = result.scale == 0 ? 0 : static_cast<float>(1.0 / result.scale);
  store_steps(values, factor, result.zero_point, -128, stored);
  return result;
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

}  // namespace ferrule::ops

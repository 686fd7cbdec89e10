#pragma once

#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>

#include "ops/quantization/requantize.h"

namespace ferrule::ops {

/// A function from int16 to int16, as 512 straight pieces.
class Int16Table {
 public:
  /// Samples `function` in the arithmetic of `Real`, which decides the bits. The output's zero
  /// point is 0.
  template <std::floating_point Real, typename Function>
  Int16Table(Real input_scale, int32_t input_zero_point, Real output_scale,
             const Function& function) noexcept {
    const Real first = input_scale * static_cast<Real>(-32768 - input_zero_point);
    const Real last = input_scale * static_cast<Real>(32767 - input_zero_point);
    const Real width = (last - first) / kPieces;
    const Real steps_per_unit = 65536 / (output_scale * 32767 - output_scale * -32768);
    const auto steps_at = [&](Real x) { return static_cast<Real>(function(x)) * steps_per_unit; };
    for (int i = 0; i < kPieces; ++i) {
      const Real x = first + static_cast<Real>(i) * width;
      const Real start = std::round(steps_at(x));
      const Real end = steps_at(first + static_cast<Real>(i + 1) * width);
      // Half of the error in the middle of a piece is moved to its start.
      const Real excess = std::round((end + start) / 2) - std::round(steps_at(x + width / 2));
      knots_[i] = saturate<int16_t>(start - std::round(excess / 2));
    }
    knots_[kPieces] = saturate<int16_t>(std::round(steps_at(last)));
  }

  int16_t operator()(int16_t value) const noexcept {
    const int piece = kPieces / 2 + (value >> 7);
    const auto rise = static_cast<int16_t>(knots_[piece + 1] - knots_[piece]);
    return static_cast<int16_t>(knots_[piece] + ((rise * (value & 127) + 64) >> 7));
  }

 private:
  static constexpr int kPieces = 512;

  std::array<int16_t, kPieces + 1> knots_{};
};

}  // namespace ferrule::ops

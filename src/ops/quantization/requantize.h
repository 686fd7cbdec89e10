// The integer arithmetic that quantized operators share. Backends build their tables from the same
// functions as the reference, so that the two cannot drift apart.
//
// A number of "steps" is a stored value less its zero point: the real value divided by the scale.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <string_view>

#include "ferrule/op_options.h"
#include "ferrule/tensor_info.h"
#include "ops/quantization/fixed_point.h"

namespace ferrule::ops {

/// How an accumulator is scaled to the output's steps. It differs by operator and by file format,
/// so the importer chooses.
enum class Rounding : uint8_t {
  twice,    ///< A FixedMultiplier: the product is rounded (ties up), then the shift (ties away).
  float64,  ///< One float64 product, ties away from zero.
  float32,  ///< One float32 product, ties to even: the rule of ONNX.
};
std::string_view enumerator_name(Rounding value) noexcept;

/// mantissa * 2^(shift - 31), with the mantissa in [2^30, 2^31), or 0 with a shift of 0.
struct FixedMultiplier {
  int32_t mantissa = 0;
  int32_t shift = 0;

  /// For a scale that is not negative. The shift ends in [-31, 31]: a smaller scale becomes 0, and
  /// a larger one the largest multiplier.
  static FixedMultiplier from(double scale) noexcept;
  /// value * this, rounded twice. A positive shift comes first, and wraps as it does in LiteRT.
  int32_t apply(int32_t value) const noexcept {
    const int32_t shifted = value << std::max(shift, 0);
    return rounding_shift_right(multiply_q31(shifted, mantissa), std::max(-shift, 0));
  }
};

template <typename T>
struct Range {
  T min;
  T max;

  /// NaN stays NaN.
  T clamp(T value) const noexcept { return value < min ? min : (value > max ? max : value); }
};

/// Infinite where `activation` sets no limit.
Range<float> activation_range(Activation activation) noexcept;
/// The stored values that `output` can take after `activation`.
Range<int32_t> activation_range(Activation activation, const TensorInfo& output) noexcept;

/// Drops the fraction and saturates. NaN becomes 0.
template <std::integral T>
T saturate(double value) noexcept {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<T>(value);
}

/// input scale / output scale, divided in float32: for the rectifiers and abs.
FixedMultiplier float32_ratio(const TensorInfo& input, const TensorInfo& output) noexcept;
/// input scale / output scale, divided in float64: for requantization and reductions.
FixedMultiplier float64_ratio(const TensorInfo& input, const TensorInfo& output) noexcept;

/// The last stage of a quantized operator: from a number of the output's steps to a stored value.
struct QuantizedOutput {
  int32_t zero_point;
  Range<int32_t> range;

  explicit QuantizedOutput(const TensorInfo& output,
                           Activation activation = Activation::none) noexcept
      : zero_point(output.quantization.zero_point()), range(activation_range(activation, output)) {}

  template <typename T>
  T store(int64_t steps) const noexcept {
    return static_cast<T>(std::clamp<int64_t>(steps + zero_point, range.min, range.max));
  }
};

/// Multiplies accumulators by a scale, under any rounding rule.
class Rescaler {
 public:
  Rescaler(double scale, Rounding rounding) noexcept
      : scale_(scale), multiplier_(FixedMultiplier::from(scale)), rounding_(rounding) {}

  int32_t apply(int32_t accumulator) const noexcept {
    if (rounding_ == Rounding::twice) return multiplier_.apply(accumulator);
    if (rounding_ == Rounding::float64) return saturate<int32_t>(std::round(accumulator * scale_));
    return saturate<int32_t>(
        std::nearbyint(static_cast<float>(accumulator) * static_cast<float>(scale_)));
  }

 private:
  double scale_;
  FixedMultiplier multiplier_;
  Rounding rounding_;
};

}  // namespace ferrule::ops

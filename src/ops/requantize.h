// The integer arithmetic that quantized operators share. Backends build their tables from the same
// functions as the reference, so that the two cannot drift apart.
#pragma once

#include <cstdint>

#include "ferrule/op_options.h"
#include "ferrule/tensor_info.h"

namespace ferrule::ops {

/// How an accumulator is scaled to the output's steps. It differs by operator and by file format,
/// so the importer chooses.
enum class Rounding : uint8_t {
  twice,    ///< A FixedMultiplier: the product is rounded (ties up), then the shift (ties away).
  float64,  ///< One float64 product, ties away from zero.
};

/// mantissa * 2^(shift - 31), with the mantissa in [2^30, 2^31), or 0 with a shift of 0.
struct FixedMultiplier {
  int32_t mantissa = 0;
  int32_t shift = 0;

  static FixedMultiplier from(double scale) noexcept;
  /// value * this, rounded twice.
  int32_t apply(int32_t value) const noexcept;
};

template <typename T>
struct Range {
  T min;
  T max;
};

/// Infinite where `activation` sets no limit.
Range<float> activation_range(Activation activation) noexcept;
/// The stored values that `output` can take after `activation`.
Range<int32_t> activation_range(Activation activation, const TensorInfo& output) noexcept;

}  // namespace ferrule::ops

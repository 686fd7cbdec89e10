#pragma once

#include <cstdint>

#include "ops/quantization/requantize.h"

namespace ferrule::ops {

/// 1 / sqrt(value), with the bits of LiteRT's fixed-point iteration. Just below 1 for a value that
/// is 1 or less. The shift is never positive, and the mantissa may be below 2^30.
FixedMultiplier fixed_inverse_sqrt(int64_t value) noexcept;

}  // namespace ferrule::ops

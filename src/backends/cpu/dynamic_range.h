#pragma once

#include <cstddef>
#include <span>

#include "kernels/dynamic_range.h"
#include "ops/dynamic_range.h"

namespace ferrule::cpu {

/// As ops::quantize_row(), in vectors.
ops::RowQuantization quantize_row(const kernels::DynamicRangeKernels& kernels,
                                  std::span<const float> values, ops::InputRange range,
                                  std::byte* stored) noexcept;

}  // namespace ferrule::cpu

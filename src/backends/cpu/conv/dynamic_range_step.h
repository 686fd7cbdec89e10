#pragma once

#include <cstddef>
#include <span>

#include "kernels/core/table.h"
#include "ops/quantization/dynamic_range.h"

namespace ferrule::cpu {

// The two halves of ops::quantize_row(), in vectors.
ops::RowQuantizer quantizer_of(const kernels::KernelTable& table, ops::InputRange range,
                               std::span<const float> values) noexcept;
ops::RowQuantization quantize_row(const kernels::KernelTable& table,
                                  const ops::RowQuantizer& quantizer, std::span<const float> values,
                                  std::byte* stored) noexcept;

}  // namespace ferrule::cpu

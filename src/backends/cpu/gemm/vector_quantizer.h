#pragma once

#include <cstddef>
#include <span>

#include "kernels/core/isa.h"
#include "kernels/elementwise/unary.h"
#include "kernels/gemm/dynamic_range.h"
#include "ops/quantization/dynamic_range.h"

namespace ferrule::cpu {

/// Quantizes the input of a dynamic-range layer with SIMD kernels. Its results equal those of
/// ops::quantize_row() bit for bit.
class VectorQuantizer {
 public:
  explicit VectorQuantizer(kernels::Isa isa);

  /// Finds the scale and the zero point for `values`.
  ops::RowQuantizer prepare(ops::InputRange range, std::span<const float> values) const noexcept;
  /// Writes an int8 for each of `values`.
  ops::RowQuantization quantize(const ops::RowQuantizer& quantizer, std::span<const float> values,
                                std::byte* stored) const noexcept;

 private:
  const kernels::DynamicRangeKernels& kernels_;
  kernels::UnaryFunction quantize_to_even_;
};

}  // namespace ferrule::cpu

// What a dynamic-range layer does before and after its integer GEMM.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/core/bytes.h"

namespace ferrule::kernels {

/// The range of some floats, widened to include 0. Both ends are NaN if any value is not finite.
struct FloatRange {
  float low = 0;
  float high = 0;
};

/// Turns a block of int32 sums into floats:
///     clamp(float(sum - origin * weight_sum) * (weight_scale * inner_scale) * outer_scale + bias)
/// One of the two scales is that of the input, and the other is 1.
struct ScaleSumsArgs {
  const std::byte* sums = nullptr;
  size_t sums_stride = 0;
  std::byte* output = nullptr;
  size_t output_stride = 0;
  size_t rows = 0;
  size_t columns = 0;

  /// One per column.
  const int32_t* weight_sums = nullptr;
  const float* weight_scales = nullptr;
  const float* biases = nullptr;
  /// What the GEMM's rows held where the input was 0.
  int32_t origin = 0;
  float inner_scale = 1;
  float outer_scale = 1;
  float min = 0;
  float max = 0;
};

using ScaleSumsFunction = void (*)(const ScaleSumsArgs& args) noexcept;

struct DynamicRangeKernels {
  FloatRange (*find_range)(const float* values, size_t count) noexcept = nullptr;
  /// Multiplies, adds a half away from zero and truncates. The products must fit an int32.
  void (*quantize)(const float* values, size_t count, float factor, ByteOutput byte_format,
                   std::byte* output) noexcept = nullptr;
  ScaleSumsFunction scale_sums = nullptr;
};

}  // namespace ferrule::kernels

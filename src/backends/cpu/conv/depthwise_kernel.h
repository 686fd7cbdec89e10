#pragma once

#include <cstddef>
#include <optional>

#include "backends/cpu/conv/gemm_convolution.h"

namespace ferrule::cpu {

/// About what a second-level cache holds.
inline constexpr size_t kCachedBytes = size_t{512} << 10;

/// At most how many input rows two neighbouring bands (groups of consecutive output rows) both
/// read.
inline size_t shared_rows(const Geometry& geometry) {
  return static_cast<size_t>(reach(geometry.y, 1) - 1);
}

/// Completes `step` with a depthwise layer, the convolution before it (`producer`) and the
/// pointwise convolution after it (`consumer`), if any.
void make_depthwise_step(StepBuilder& builder, Layer layer, std::optional<GemmConvolution> producer,
                         std::optional<GemmConvolution> consumer, Step& step);

}  // namespace ferrule::cpu

// Depthwise convolution.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/spatial/window.h"

namespace ferrule::kernels {

/// The input is float even for 8-bit tensors, less its zero point: a float holds these sums
/// exactly, and a fused multiply-add is one instruction where integers need two.
struct DepthwiseArgs : WindowArgs {
  /// For each vector of channels, its biases (float) or its scale block (8-bit), then a vector of
  /// float weights per tap.
  const std::byte* weights = nullptr;
  /// Whether to fetch the output's next `channels` channels, which the next call will write. The
  /// processor does not foresee writes that are a whole pixel apart.
  bool prefetches_output = false;
};

struct DepthwiseKernels {
  void (*f32)(const DepthwiseArgs& args) noexcept = nullptr;
  void (*q8)(const DepthwiseArgs& args) noexcept = nullptr;
};

/// The input is int16, and the output its int32 sums. Whole vectors are written, in the order of
/// memory, so up to kReadSlack bytes after the last pixel are overwritten.
struct DepthwiseSumArgs : WindowArgs {
  /// [tap][channel]
  const int32_t* weights = nullptr;
};

struct DepthwiseSumKernels {
  void (*sum_taps)(const DepthwiseSumArgs& args) noexcept = nullptr;
};

}  // namespace ferrule::kernels

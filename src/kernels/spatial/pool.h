// Pooling. A reduction over neighbouring axes uses these kernels too, as a pool with one window.
#pragma once

#include <cstddef>

#include "kernels/spatial/window.h"

namespace ferrule::kernels {

struct PoolArgs : WindowArgs {
  /// For maxima: what a window that reaches into the padding sees there, if `padding_counts`.
  bool padding_counts = false;
  float padding_value = 0;
  /// For 8-bit sums: one scale block.
  const std::byte* scale = nullptr;
};

using PoolFunction = void (*)(const PoolArgs& args) noexcept;

struct PoolKernels {
  PoolFunction max_f32 = nullptr;
  PoolFunction min_f32 = nullptr;
  PoolFunction average_f32 = nullptr;
  PoolFunction sum_f32 = nullptr;
  PoolFunction max_q8 = nullptr;
  PoolFunction average_q8 = nullptr;
  PoolFunction sum_q8 = nullptr;
};

}  // namespace ferrule::kernels

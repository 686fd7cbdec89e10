// What the output transforms of Winograd's convolutions share.
#pragma once

#include "kernels/conv/winograd.h"
#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS

/// Finishes row `y` of a tile, for the vector of channels that starts at `channel`.
template <size_t kWidth>
HWY_INLINE void store_tile_row(const WinogradOutputArgs& args, ptrdiff_t y, size_t channel,
                               Floats bias, const Floats (&sums)[kWidth]) {
  FERRULE_UNROLL
  for (size_t x = 0; x < kWidth; ++x) {
    if (static_cast<ptrdiff_t>(x) >= args.width) break;
    std::byte* const to = args.output.at(y, static_cast<ptrdiff_t>(x)) + channel * sizeof(float);
    Floats sum = hn::Add(sums[x], bias);
    if (args.residual != nullptr) {
      sum = hn::Add(sum, load_floats(args.residual + (to - args.output.data)));
    }
    store_floats(clamp_floats(sum, args.stage.min, args.stage.max), to, args.channels - channel);
  }
}

FERRULE_END_KERNELS

// Reducing many vectors across their lanes at once.
#pragma once

#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS

struct AddLanes {
  HWY_INLINE Floats operator()(Floats a, Floats b) const { return hn::Add(a, b); }
};

/// Lane i of the result is the reduction of the lanes of `vectors[i]`, for the first kCount lanes.
/// That takes two shuffles for each vector, where reducing one alone takes one for each halving.
template <size_t kCount, typename Merge = AddLanes>
HWY_INLINE Floats reduce_each(const Floats* vectors, [[maybe_unused]] Merge merge = {}) {
  Floats level[kCount];
  std::copy_n(vectors, kCount, level);
#if HWY_TARGET != HWY_SCALAR
  constexpr size_t kRounds = std::bit_width(kLanes);
  FERRULE_UNROLL
  for (size_t round = 1; round < kRounds; ++round) {
    const size_t pairs = std::max<size_t>(kCount >> round, 1);
    FERRULE_UNROLL
    for (size_t i = 0; i < pairs; ++i) {
      const Floats low = level[2 * i];
      const Floats high = level[2 * i + 1];
      level[i] = merge(hn::ConcatEven(kF32, high, low), hn::ConcatOdd(kF32, high, low));
    }
  }
#endif
  return level[0];
}

FERRULE_END_KERNELS

#include "kernels/gemm/int16.h"

#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

template <bool kTiesUp>
void scale(const Int16ScaleArgs& shared_args) noexcept {
  const Int16ScaleArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  for (size_t row = 0; row < args.rows; ++row) {
    const int32_t* sums = args.sums + row * args.sums_stride;
    int16_t* output = args.output + row * args.output_stride;
#pragma omp simd
    for (size_t c = 0; c < args.columns; ++c) {
      double steps = (sums[c] + args.biases[c]) * args.multipliers[c];
      steps = steps > args.min ? steps : args.min;
      steps = steps < args.max ? steps : args.max;
      // Adding 0.5 would also round up the double just below a half.
      steps = kTiesUp ? __builtin_floor(steps + 0.5)
                      : steps + __builtin_copysign(0x1.fffffffffffffp-2, steps);
      output[c] = static_cast<int16_t>(static_cast<int32_t>(steps));
    }
  }
}

}  // namespace

template <>
Int16Kernels exported() {
  return {.scale_ties_up = scale<true>, .scale_ties_away = scale<false>};
}

FERRULE_END_KERNELS

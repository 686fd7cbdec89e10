#include "ops/quantization/inverse_sqrt.h"

#include <limits>

#include "ops/quantization/fixed_point.h"

namespace ferrule::ops {

FixedMultiplier fixed_inverse_sqrt(int64_t value) noexcept {
  if (value <= 1) return {std::numeric_limits<int32_t>::max(), 0};
  // Powers of 4 bring the value into [2^27, 2^29), and halve or double the result.
  int32_t shift = -11;
  for (; value >= int64_t{1} << 29; value /= 4) --shift;
  for (; value < int64_t{1} << 27; value *= 4) ++shift;

  // Five Newton steps in Q3.28, from 1.
  constexpr int32_t kOne = 1 << 28;
  const int32_t half_value = rounding_shift_right(static_cast<int32_t>(value / 2), 1);
  int32_t root = kOne;
  for (int step = 0; step < 5; ++step) {
    const int32_t cube = saturating_shift_left(multiply_q31(multiply_q31(root, root), root), 6);
    root = saturating_shift_left(
        multiply_q31(kOne + kOne / 2, root) - multiply_q31(half_value, cube), 3);
  }
  constexpr int32_t kRootOfHalf = 1518500250;  // In Q31.
  root = multiply_q31(root, kRootOfHalf);
  return shift > 0 ? FixedMultiplier{root << shift, 0} : FixedMultiplier{root, shift};
}

}  // namespace ferrule::ops

#include "ops/quantization/fixed_point.h"

#include <array>
#include <bit>

namespace ferrule::ops {
namespace {

/// The nearest that Q0.31 comes to 1.
constexpr int32_t kAlmostOne = std::numeric_limits<int32_t>::max();

constexpr int32_t to_fixed(double value, int fraction_bits) {
  const double scaled = value * static_cast<double>(int64_t{1} << fraction_bits);
  return static_cast<int32_t>(scaled + (value < 0 ? -0.5 : 0.5));
}

/// exp(x) for x in [-1/4, 0), both in Q0.31: Taylor's series about -1/8, to the fourth power.
int32_t exp_of_last_quarter(int32_t x) {
  constexpr int32_t kAtCentre = to_fixed(0.8824969025845955, 31);
  const int32_t d = x + to_fixed(1.0 / 8, 31);
  const int32_t d2 = multiply_q31(d, d);
  const int32_t d3 = multiply_q31(d2, d);
  const int32_t d4 = multiply_q31(d2, d2);
  const int32_t third = multiply_q31(rounding_shift_right(d4, 2) + d3, to_fixed(1.0 / 3, 31));
  return kAtCentre + multiply_q31(kAtCentre, d + rounding_shift_right(third + d2, 1));
}

}  // namespace

int32_t fixed_exp(int32_t x) noexcept {
  // exp(-1/4), exp(-1/2), exp(-1) ... exp(-16): one factor for each bit of the whole quarters.
  static constexpr std::array kFactors = {
      to_fixed(0.7788007830714049, 31),    to_fixed(0.6065306597126334, 31),
      to_fixed(0.36787944117144233, 31),   to_fixed(0.1353352832366127, 31),
      to_fixed(0.01831563888873418, 31),   to_fixed(3.3546262790251185e-4, 31),
      to_fixed(1.1253517471925912e-7, 31),
  };
  constexpr int32_t kQuarter = to_fixed(1.0 / 4, 26);
  if (x == 0) return kAlmostOne;
  const int32_t rest = (x & (kQuarter - 1)) - kQuarter;
  int32_t quarters = (rest - x) / kQuarter;
  int32_t result = exp_of_last_quarter(rest << 5);
  for (const int32_t factor : kFactors) {
    if (quarters % 2 != 0) result = multiply_q31(result, factor);
    quarters /= 2;
  }
  return result;
}

FixedReciprocal fixed_reciprocal(int32_t value) noexcept {
  const int zeros = std::countl_zero(static_cast<uint32_t>(value));
  const int32_t divisor = value << (zeros - 1);  // In [1/2, 1) as Q0.31.
  // Three Newton steps in Q2.29, from the best straight line through 1 / divisor.
  int32_t estimate = to_fixed(48.0 / 17, 29) + multiply_q31(divisor, to_fixed(-32.0 / 17, 29));
  for (int step = 0; step < 3; ++step) {
    const int32_t shortfall = to_fixed(1, 29) - multiply_q31(divisor, estimate);
    estimate += saturating_shift_left(multiply_q31(estimate, shortfall), 2);
  }
  return {saturating_shift_left(estimate, 1), 31 - zeros};
}

}  // namespace ferrule::ops

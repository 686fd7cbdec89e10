#include "ops/sequence/nonlinearity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "ops/quantization/fixed_point.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {
namespace {

/// The nearest that Q0.15 comes to 1.
constexpr int32_t kAlmostOne = 32767;
constexpr int32_t kOneInQ2 = 1 << 13;

constexpr int32_t to_fixed(double value, int fraction_bits) {
  return static_cast<int32_t>(value * (1 << fraction_bits) + (value < 0 ? -0.5 : 0.5));
}

/// a * b / 2^15, ties up.
constexpr int32_t multiply_q15(int32_t a, int32_t b) { return (a * b + (1 << 14)) >> 15; }

int16_t doubled(int32_t value, int times) {
  return saturating_shift_left(static_cast<int16_t>(value), times);
}

/// exp(x) for x in [-1/4, 0), both in Q0.15: Taylor's series about -1/8, to the fourth power.
int32_t exp_of_last_quarter(int32_t x) {
  constexpr int32_t kAtCentre = to_fixed(0.8824969, 15);
  const int32_t d = x + to_fixed(1.0 / 8, 15);
  const int32_t d2 = multiply_q15(d, d);
  const int32_t d3 = multiply_q15(d2, d);
  const int32_t d4 = multiply_q15(d2, d2);
  const int32_t third = multiply_q15(rounding_shift_right(d4, 2) + d3, to_fixed(1.0 / 3, 15));
  return std::min(kAtCentre + multiply_q15(kAtCentre, d + rounding_shift_right(third + d2, 1)),
                  kAlmostOne);
}

/// exp(x) in Q0.15, for x < 0.
int32_t exp_of_negative(int32_t x, int integer_bits) {
  // exp(-1/4), exp(-1/2) ... exp(-8): one factor for each bit of the whole quarters. The next one
  // would round to 0.
  static constexpr std::array kFactors = {to_fixed(0.7788008, 15), to_fixed(0.6065307, 15),
                                          to_fixed(0.3678794, 15), to_fixed(0.1353353, 15),
                                          to_fixed(0.0183156, 15), to_fixed(0.0003355, 15)};
  const int quarter_bits = 13 - integer_bits;
  const int32_t rest = (x & ((1 << quarter_bits) - 1)) - (1 << quarter_bits);
  int32_t quarters = (rest - x) >> quarter_bits;
  int32_t result = exp_of_last_quarter(rest << integer_bits);
  for (const int32_t factor : kFactors) {
    if (quarters % 2 != 0) result = multiply_q15(result, factor);
    quarters /= 2;
  }
  return quarters == 0 ? result : 0;
}

/// 2 / (1 + x) in Q2.13, for x >= 0 in Q0.15: three Newton steps from the best straight line.
int32_t two_over_one_plus(int32_t x) {
  const int32_t divisor = (x + kAlmostOne + 1) / 2;
  int32_t estimate = to_fixed(48.0 / 17, 13) + multiply_q15(divisor, to_fixed(-32.0 / 17, 13));
  for (int step = 0; step < 3; ++step) {
    estimate += doubled(multiply_q15(estimate, kOneInQ2 - multiply_q15(divisor, estimate)), 2);
  }
  return estimate;
}

}  // namespace

double apply(Nonlinearity function, double x) noexcept {
  // clang-format off
  switch (function) {
    case Nonlinearity::relu:         return Range<double>{0, HUGE_VAL}.clamp(x);
    case Nonlinearity::relu6:        return Range<double>{0, 6}.clamp(x);
    case Nonlinearity::relu_n1_to_1: return Range<double>{-1, 1}.clamp(x);
    case Nonlinearity::tanh:         return std::tanh(x);
    case Nonlinearity::logistic:     return 1 / (1 + std::exp(-x));
    case Nonlinearity::none:         break;
  }
  // clang-format on
  return x;
}

int16_t fixed_logistic(int16_t x) noexcept {
  if (x == 0) return to_fixed(0.5, 15);
  const int16_t of_magnitude = doubled(two_over_one_plus(exp_of_negative(-std::abs(x), 3)), 1);
  return static_cast<int16_t>(x > 0 ? of_magnitude : kAlmostOne - of_magnitude);
}

int16_t fixed_tanh(int16_t x, int integer_bits) noexcept {
  if (x == 0) return 0;
  // 2 / (1 + exp(-2 |x|)) - 1. One more integer bit doubles x.
  const int32_t decayed = exp_of_negative(-std::abs(x), integer_bits + 1);
  const int16_t of_magnitude = doubled(two_over_one_plus(decayed) - kOneInQ2, 2);
  return static_cast<int16_t>(x > 0 ? of_magnitude : -of_magnitude);
}

std::string_view enumerator_name(Nonlinearity value) noexcept {
  // clang-format off
  switch (value) {
    case Nonlinearity::none:         return "none";
    case Nonlinearity::relu:         return "relu";
    case Nonlinearity::relu6:        return "relu6";
    case Nonlinearity::relu_n1_to_1: return "relu_n1_to_1";
    case Nonlinearity::tanh:         return "tanh";
    case Nonlinearity::logistic:     return "logistic";
  }
  // clang-format on
  return {};
}

}  // namespace ferrule::ops

#include "ops/reduction/integer_softmax.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/quantization/int16_table.h"

namespace ferrule::ops {
namespace {

/// A row's total is Q12.19.
constexpr int kTotalFractionBits = 19;
constexpr int kExponentFractionBits = 26;

/// For a value in (0, 1).
consteval int32_t to_q31(double value) {
  return static_cast<int32_t>((static_cast<int64_t>(value * 0x1p32) + 1) / 2);
}

int leading_zeros(int32_t value) { return std::countl_zero(static_cast<uint32_t>(value)); }

/// log(ratio * 2^(1/4)) for a ratio in [sqrt(1/2), 1), from Q0.31 to Q6.25: a rational function
/// about the middle of that range.
int32_t log_near_one(int32_t ratio) {
  constexpr double kFourthRootOfTwo = 1.189207115002721;
  constexpr int32_t kMiddle = to_q31(1 / kFourthRootOfTwo);
  const auto mean = static_cast<int32_t>((int64_t{ratio} + kMiddle + 1) / 2);
  const int32_t gap = 2 * (ratio - kMiddle);
  const int32_t square = multiply_q31(gap, gap);
  const int32_t numerator =
      multiply_q31(gap, ratio) +
      multiply_q31(multiply_q31(gap, square), to_q31(kFourthRootOfTwo * 11 / 240));
  const int32_t factor = to_q31(2 / kFourthRootOfTwo - kFourthRootOfTwo) + gap +
                         multiply_q31(square, to_q31(kFourthRootOfTwo / 20));
  const int32_t above_one =
      multiply_q31(mean, factor) + multiply_q31(gap, to_q31(kFourthRootOfTwo / 4));
  const FixedReciprocal reciprocal = fixed_reciprocal((1 << 30) + above_one / 2);
  return multiply_q31(rounding_shift_right(numerator, 6), reciprocal.mantissa);
}

/// The logarithm, in Q5.26, of a total of at least 1.
int32_t log_of_total(int64_t wide_total) {
  if (wide_total > std::numeric_limits<int32_t>::max()) {  // LiteRT's total overflows.
    const double total = std::ldexp(static_cast<double>(wide_total), -kTotalFractionBits);
    return saturate<int32_t>(std::round(std::ldexp(std::log(total), kExponentFractionBits)));
  }
  // The total is brought into [sqrt(1/2), 1) by a power of 2, with or without a factor of sqrt(2).
  constexpr int32_t kRootOfHalf = to_q31(std::numbers::sqrt2 / 2);
  const auto total = static_cast<int32_t>(wide_total);
  const int with_root = leading_zeros(total) - 1;
  const int without_root = leading_zeros(multiply_q31(total, kRootOfHalf)) - 1;
  const int32_t ratio =
      std::min(saturating_shift_left(multiply_q31(total << with_root, kRootOfHalf), 1),
               saturating_shift_left(total, without_root));
  constexpr int kIntegerBits = 31 - kTotalFractionBits;
  const int quarters =
      std::max(4 * (kIntegerBits - with_root) - 3, 4 * (kIntegerBits - without_root) - 1);
  const int32_t whole = multiply_q31(quarters * (1 << 23), to_q31(std::numbers::ln2));
  return saturating_shift_left(whole + log_near_one(ratio), 1);
}

/// The int16 softmax takes exponents from -10 to 0, spread over all the values of the type.
constexpr double kInt16ExponentStep = 10.0 / 65535;

}  // namespace

QuantizedSoftmax::QuantizedSoftmax(float beta, float input_scale) noexcept
    : multiplier_(
          FixedMultiplier::from(std::ldexp(double{beta} * input_scale, kExponentFractionBits))),
      furthest_(std::min((31 << kExponentFractionBits) >> std::max(multiplier_.shift, 0), 255)) {
  for (int32_t distance = 0; distance <= furthest_; ++distance) {
    exponentials_[distance] = fixed_exp(multiplier_.apply(-distance));
  }
}

template <typename T>
int64_t QuantizedSoftmax::total(const T* input, int64_t length, T largest) const noexcept {
  int64_t sum = 0;
  for (int64_t i = 0; i < length; ++i) {
    sum += rounding_shift_right(exponentials_[largest - input[i]], 31 - kTotalFractionBits);
  }
  return sum;
}

std::optional<QuantizedSoftmax::Normalizer> QuantizedSoftmax::normalizer(int64_t total,
                                                                         int bits) noexcept {
  // From here on LiteRT aborts, or its total overflows, so each share is simply rounded.
  if (total >= int64_t{bits == 8 ? 512 : 4096} << kTotalFractionBits) return {};
  const FixedReciprocal reciprocal = fixed_reciprocal(static_cast<int32_t>(total));
  return Normalizer{reciprocal.mantissa, reciprocal.exponent - kTotalFractionBits + 31 - bits};
}

template <typename Input, typename Output>
void QuantizedSoftmax::row(const Input* input, Output* output, int64_t length) const noexcept {
  constexpr int kBits = 8 * sizeof(Output);
  const Input largest = *std::max_element(input, input + length);
  const auto exponential = [&](int64_t i) { return exponentials_[largest - input[i]]; };
  const auto store = [&](int64_t i, int64_t steps) {
    output[i] = static_cast<Output>(std::min<int64_t>(steps, (1 << kBits) - 1) +
                                    std::numeric_limits<Output>::min());
  };
  const int64_t sum = total(input, length, largest);
  const std::optional<Normalizer> factors = normalizer(sum, kBits);
  if (!factors) {
    for (int64_t i = 0; i < length; ++i) {
      const int64_t term = rounding_shift_right(exponential(i), 31 - kTotalFractionBits);
      store(i, divide_rounding(term << kBits, sum));
    }
    return;
  }
  for (int64_t i = 0; i < length; ++i) {
    store(i,
          rounding_shift_right(multiply_q31(factors->reciprocal, exponential(i)), factors->shift));
  }
}

template <typename T>
void QuantizedSoftmax::log_row(const T* input, T* output, int64_t length) const noexcept {
  constexpr int64_t kStep = int64_t{1} << (kExponentFractionBits - 4);
  const T largest = *std::max_element(input, input + length);
  const int64_t log_total = log_of_total(total(input, length, largest));
  for (int64_t i = 0; i < length; ++i) {
    const int32_t distance = largest - input[i];
    const int64_t steps = distance > furthest_
                              ? 255
                              : divide_rounding(log_total - multiplier_.apply(-distance), kStep);
    output[i] = static_cast<T>(std::numeric_limits<T>::max() - std::clamp<int64_t>(steps, 0, 255));
  }
}

template void QuantizedSoftmax::row(const int8_t*, int8_t*, int64_t) const noexcept;
template void QuantizedSoftmax::row(const int8_t*, int16_t*, int64_t) const noexcept;
template void QuantizedSoftmax::row(const uint8_t*, uint8_t*, int64_t) const noexcept;
template void QuantizedSoftmax::row(const uint8_t*, int16_t*, int64_t) const noexcept;
template void QuantizedSoftmax::log_row(const int8_t*, int8_t*, int64_t) const noexcept;
template void QuantizedSoftmax::log_row(const uint8_t*, uint8_t*, int64_t) const noexcept;

Int16Softmax::Int16Softmax(float beta, float input_scale) noexcept
    : multiplier_(FixedMultiplier::from(input_scale * beta / kInt16ExponentStep)) {}

void Int16Softmax::row(const int16_t* input, int16_t* output, int64_t length) const noexcept {
  constexpr int32_t kLargest = std::numeric_limits<int16_t>::max();
  constexpr int32_t kLowest = std::numeric_limits<int16_t>::min();
  static const Int16Table kExponential(kInt16ExponentStep, kLargest, 2.0 / 65535,
                                       [](double x) { return std::exp(x); });
  static const Int16Table kReciprocal(1.0 / 65535, kLowest, 2.0 / 65535,
                                      [](double x) { return 1 / (1 + x); });
  const auto narrow = [](int64_t value) {
    return static_cast<int16_t>(std::clamp<int64_t>(value, kLowest, kLargest));
  };
  const int16_t largest = *std::max_element(input, input + length);
  int64_t total = 0;
  for (int64_t i = 0; i < length; ++i) {
    output[i] = kExponential(narrow(int64_t{multiplier_.apply(input[i] - largest)} + kLargest));
    total += output[i];
  }
  // total = (1 + fraction / 2^16) * 2^bits.
  const int bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(total))) - 1;
  const int64_t unit = int64_t{1} << bits;
  const int64_t fraction = divide_rounding((total - unit) << 16, unit);
  const int64_t reciprocal = kReciprocal(narrow(fraction + kLowest));
  for (int64_t i = 0; i < length; ++i) {
    output[i] = narrow((output[i] * reciprocal + unit / 2) >> bits);
  }
}

}  // namespace ferrule::ops

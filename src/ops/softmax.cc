#include "ops/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "ops/error_budget.h"
#include "ops/numeric_types.h"
#include "ops/requantize.h"

namespace ferrule::ops {
namespace {

/// The exponents of a row: beta * (x - the largest x), which are never positive.
class Exponents {
 public:
  Exponents(const float* row, int64_t length, float beta) : row_(row), beta_(beta) {
    for (int64_t i = 0; i < length; ++i) largest_ = larger<double>(largest_, row[i]);
  }
  double operator[](int64_t i) const { return beta_ * (row_[i] - largest_); }

 private:
  const float* row_;
  double beta_;
  double largest_ = least<double>();
};

void float_row(const float* input, float* output, int64_t length, float beta) {
  const Exponents exponents(input, length, beta);
  double total = 0;
  for (int64_t i = 0; i < length; ++i) total += std::exp(exponents[i]);
  for (int64_t i = 0; i < length; ++i) {
    output[i] = static_cast<float>(std::exp(exponents[i]) / total);
  }
}

/// A result is furthest off when its own exponential is too high and the others are too low. The
/// total shrinks by no larger a factor than it could grow by, which is the one computed here.
void bound_row(const BoundContext& context, int64_t start, int64_t length, float beta) {
  // The subtraction, the product with beta and one with log2(e) each round the exponent.
  constexpr double kExponentError = 3 * kUnitRoundoff;
  const Exponents exponents(context.in<float>(0) + start, length, beta);
  const auto highest = [&](int64_t i) {
    return std::exp(exponents[i] * (1 - kExponentError) + kPolynomialError +
                    beta * context.input_error(0, start + i));
  };
  double total = 0;
  double highest_total = 0;
  for (int64_t i = 0; i < length; ++i) {
    total += std::exp(exponents[i]);
    highest_total += highest(i);
  }
  const double growth = highest_total / total * (1 + context.sum_error(length));
  for (int64_t i = 0; i < length; ++i) {
    const double error = (highest(i) * growth - std::exp(exponents[i])) / total;
    // A vector exp gives up a little above the smallest normal number.
    context.output_errors[0][start + i] = stored_bound(error + 4 * kUnderflowError);
  }
}

template <typename T>
void quantized_row(const std::array<int32_t, 256>& exponentials, const T* input, T* output,
                   int64_t length) {
  constexpr int kTotalFractionBits = 19;
  const T largest = *std::max_element(input, input + length);
  const auto exponential = [&](int64_t i) { return exponentials[largest - input[i]]; };
  const auto store = [&](int64_t i, int64_t steps) {
    output[i] = static_cast<T>(std::min<int64_t>(steps, 255) + std::numeric_limits<T>::min());
  };
  int64_t total = 0;
  for (int64_t i = 0; i < length; ++i) {
    total += rounding_shift_right(exponential(i), 31 - kTotalFractionBits);
  }
  // From a total of 512, where LiteRT aborts, no share is above half a step. Only the tie at
  // exactly 512 rounds to more than 0.
  constexpr int64_t kFlatTotal = int64_t{512} << kTotalFractionBits;
  if (total >= kFlatTotal) {
    for (int64_t i = 0; i < length; ++i) {
      store(i, total == kFlatTotal && input[i] == largest ? 1 : 0);
    }
    return;
  }
  const FixedReciprocal reciprocal = fixed_reciprocal(static_cast<int32_t>(total));
  const int shift = reciprocal.exponent - kTotalFractionBits + 31 - 8;
  for (int64_t i = 0; i < length; ++i) {
    store(i, rounding_shift_right(multiply_q31(reciprocal.mantissa, exponential(i)), shift));
  }
}

void check_quantized_output(const TensorInfo& output) {
  const int32_t lowest = output.dtype == DType::int8 ? -128 : 0;
  const Quantization& quantization = output.quantization;
  // Old converters wrote the scale with a small error, which LiteRT tolerates.
  if (std::abs(quantization.scale() * 256 - 1) > 0.001F || quantization.zero_point() != lowest) {
    fail(ErrorCode::unsupported,
         "its output has scale {} and zero point {}, and must have 1/256 and {}",
         quantization.scale(), quantization.zero_point(), lowest);
  }
}

}  // namespace

QuantizedSoftmax::QuantizedSoftmax(float beta, float input_scale) noexcept {
  // Exponents are Q5.26. Those that might not fit are far too low to matter, and give 0.
  const auto multiplier = FixedMultiplier::from(double{beta} * input_scale * 0x1p26);
  const int32_t furthest = std::min((31 << 26) >> std::max(multiplier.shift, 0), 255);
  for (int32_t distance = 0; distance <= furthest; ++distance) {
    exponentials_[distance] = fixed_exp(multiplier.apply(-distance));
  }
}

void QuantizedSoftmax::row(const int8_t* input, int8_t* output, int64_t length) const noexcept {
  quantized_row(exponentials_, input, output, length);
}

void QuantizedSoftmax::row(const uint8_t* input, uint8_t* output, int64_t length) const noexcept {
  quantized_row(exponentials_, input, output, length);
}

void Softmax::infer(InferContext& context) const {
  context.expect_operands(1);
  expect_one_type(context, 1, {DType::float32, DType::int8, DType::uint8});
  expect_8_bit_scales(context, 1);
  if (context.input(0).shape.rank() == 0) {
    fail(ErrorCode::invalid_model, "its input is a scalar and must have at least 1 axis");
  }
  if (!std::isfinite(beta) || beta < 0) {
    fail(ErrorCode::unsupported, "its beta is {} and must be finite and not negative", beta);
  }
  if (context.output().is_quantized()) check_quantized_output(context.output());
  context.output_shapes[0] = context.input(0).shape;
}

Status Softmax::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& input = context.input(0);
  const int64_t length = input.shape.back();
  if (input.dtype == DType::float32) {
    for (int64_t start = 0; start < input.shape.element_count(); start += length) {
      float_row(context.in<float>(0) + start, context.out<float>() + start, length, beta);
    }
  }
  visit_among<int8_t, uint8_t>(input.dtype, [&]<typename T>(T) {
    const QuantizedSoftmax softmax(beta, input.quantization.scale());
    for (int64_t start = 0; start < input.shape.element_count(); start += length) {
      softmax.row(context.in<T>(0) + start, context.out<T>() + start, length);
    }
  });
  return {};
}

void Softmax::bound(const BoundContext& context) const {
  const Shape& shape = context.input(0).shape;
  for (int64_t start = 0; start < shape.element_count(); start += shape.back()) {
    bound_row(context, start, shape.back(), beta);
  }
}

}  // namespace ferrule::ops

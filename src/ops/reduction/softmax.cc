#include "ops/reduction/softmax.h"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "base/fail.h"
#include "ops/core/any_float.h"
#include "ops/core/attributes.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"

namespace ferrule::ops {
namespace {

/// The subtraction, the product with beta and one with log2(e) each round an exponent.
constexpr double kExponentError = 3 * kUnitRoundoff;

/// The exponents of a row: beta * (x - the largest x), which are never positive.
template <typename T>
class Exponents {
 public:
  Exponents(const T* row, int64_t length, float beta) : row_(row), length_(length), beta_(beta) {
    for (int64_t i = 0; i < length; ++i) largest_ = larger(largest_, static_cast<double>(row[i]));
  }
  double operator[](int64_t i) const { return beta_ * (static_cast<double>(row_[i]) - largest_); }
  /// The sum of the exponentials.
  double total() const {
    double sum = 0;
    for (int64_t i = 0; i < length_; ++i) sum += std::exp((*this)[i]);
    return sum;
  }
  /// The logarithm of total(). The largest value's term of 1 stays out of the sum, which it would
  /// swamp.
  double log_total() const {
    double rest = 0;
    bool has_skipped = false;
    for (int64_t i = 0; i < length_; ++i) {
      if ((*this)[i] != 0 || std::exchange(has_skipped, true)) rest += std::exp((*this)[i]);
    }
    return std::log1p(rest);
  }

 private:
  const T* row_;
  int64_t length_;
  double beta_;
  double largest_ = least<double>();
};

/// Calls `visit(start, length)` for each row.
template <typename Visitor>
void for_each_row(const Operands& operands, const Visitor& visit) {
  const Shape& shape = operands.input(0).shape;
  for (int64_t start = 0; start < shape.element_count(); start += shape.back()) {
    visit(start, shape.back());
  }
}

template <typename T>
void float_row(const T* input, T* output, int64_t length, float beta) {
  const Exponents exponents(input, length, beta);
  const double total = exponents.total();
  for (int64_t i = 0; i < length; ++i) output[i] = static_cast<T>(std::exp(exponents[i]) / total);
}

/// A result is furthest off when its own exponential is too high and the others are too low. The
/// total shrinks by no larger a factor than it could grow by, which is the one computed here.
template <typename T>
void bound_row(const BoundContext& context, int64_t start, int64_t length, float beta) {
  const Exponents exponents(context.in<T>(0) + start, length, beta);
  const auto highest = [&](int64_t i) {
    return std::exp(exponents[i] * (1 - kExponentError) + kPolynomialError +
                    beta * context.input_error(0, start + i));
  };
  const double total = exponents.total();
  double highest_total = 0;
  for (int64_t i = 0; i < length; ++i) highest_total += highest(i);
  const double growth = highest_total / total * (1 + context.sum_error(length));
  for (int64_t i = 0; i < length; ++i) {
    double error = (highest(i) * growth - std::exp(exponents[i])) / total;
    // The exponential and the result are each rounded to 11 bits, and so is the reference's.
    if (std::is_same_v<T, Float16>) error += 3 * (0x1p-11 * highest(i) * growth / total + 0x1p-25);
    // A vector exp gives up a little above the smallest normal number.
    context.output_errors[0][start + i] = stored_bound(error + 4 * kUnderflowError);
  }
}

/// The logarithm of the total moves by at most the largest error in the row, and by the relative
/// error of the total. The exponents, weighted by their shares, add up to at most log(length).
void bound_log_row(const BoundContext& context, int64_t start, int64_t length) {
  double largest_error = 0;
  for (int64_t i = 0; i < length; ++i) {
    largest_error = larger(largest_error, context.input_error(0, start + i));
  }
  const double log_length = std::log(static_cast<double>(length));
  const double shared = largest_error + context.sum_error(length) + kExponentError * log_length +
                        kPolynomialError * (1 + log_length);
  for (int64_t at = start; at < start + length; ++at) {
    context.output_errors[0][at] =
        rounded_bound(float_at(context.output().dtype, context.output_data[0], at),
                      shared + context.input_error(0, at), 2 * kRoundingError);
  }
}

/// What Softmax and LogSoftmax both check, once they have checked the types.
void infer_rows(InferContext& context) {
  expect_no_channel_scales(context, 1);
  const bool integers = !is_float(context.input(0).dtype);
  if (context.input(0).is_quantized() != integers || context.output().is_quantized() != integers) {
    refuse_types(context);
  }
  if (context.input(0).shape.rank() == 0) {
    fail(ErrorCode::invalid_model, "its input is a scalar and must have at least 1 axis");
  }
  context.output_shapes[0] = context.input(0).shape;
}

/// The fixed-point arithmetic knows only one quantization of the output.
void expect_output_steps(const Operands& operands, int steps_per_unit, int32_t zero_point) {
  const Quantization& quantization = operands.output().quantization;
  // Old converters wrote the scale with a small error, which LiteRT tolerates.
  if (std::abs(quantization.scale() * static_cast<float>(steps_per_unit) - 1) > 0.001F ||
      quantization.zero_point() != zero_point) {
    fail(ErrorCode::unsupported,
         "its output has scale {} and zero point {}, and must have 1/{} and {}",
         quantization.scale(), quantization.zero_point(), steps_per_unit, zero_point);
  }
}

template <typename Input, typename Output, typename Rows>
void integer_rows(const EvalContext& context, const Rows& softmax) {
  for_each_row(context, [&](int64_t start, int64_t length) {
    softmax.row(context.in<Input>(0) + start, context.out<Output>() + start, length);
  });
}

}  // namespace

void Softmax::list_attributes(Attributes& list) const { list.add("beta", beta); }

void Softmax::infer(InferContext& context) const {
  context.expect_operands(1);
  const DType input = context.input(0).dtype;
  const bool widens = is_8_bit(input) && context.output().dtype == DType::int16;
  if (!widens) {
    expect_one_type(context, 1,
                    {DType::float32, DType::float16, DType::int8, DType::uint8, DType::int16});
  }
  infer_rows(context);
  if (!std::isfinite(beta) || beta < 0) {
    fail(ErrorCode::unsupported, "its beta is {} and must be finite and not negative", beta);
  }
  if (widens) {
    expect_output_steps(context, 65536, -32768);
  } else if (input == DType::int16) {
    expect_output_steps(context, 32768, 0);
  } else if (is_8_bit(input)) {
    expect_output_steps(context, 256, input == DType::int8 ? -128 : 0);
  }
}

Status Softmax::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& input = context.input(0);
  visit_among<float, Float16>(input.dtype, [&]<typename T>(T) {
    for_each_row(context, [&](int64_t start, int64_t length) {
      float_row(context.in<T>(0) + start, context.out<T>() + start, length, beta);
    });
  });
  visit_among<int8_t, uint8_t>(input.dtype, [&]<typename Input>(Input) {
    visit_among<Input, int16_t>(context.output().dtype, [&]<typename Output>(Output) {
      integer_rows<Input, Output>(context, QuantizedSoftmax(beta, input.quantization.scale()));
    });
  });
  if (input.dtype == DType::int16) {
    integer_rows<int16_t, int16_t>(context, Int16Softmax(beta, input.quantization.scale()));
  }
  return {};
}

void Softmax::bound(const BoundContext& context) const {
  visit_among<float, Float16>(context.input(0).dtype, [&]<typename T>(T) {
    for_each_row(context, [&](int64_t start, int64_t length) {
      bound_row<T>(context, start, length, beta);
    });
  });
}

void LogSoftmax::infer(InferContext& context) const {
  context.expect_operands(1);
  expect_one_type(context, 1, {DType::float32, DType::float64, DType::int8, DType::uint8});
  infer_rows(context);
  const DType dtype = context.input(0).dtype;
  if (is_8_bit(dtype)) expect_output_steps(context, 16, dtype == DType::int8 ? 127 : 255);
}

Status LogSoftmax::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& input = context.input(0);
  visit_among<float, double>(input.dtype, [&]<typename T>(T) {
    for_each_row(context, [&](int64_t start, int64_t length) {
      const Exponents exponents(context.in<T>(0) + start, length, 1);
      const double log_total = exponents.log_total();
      for (int64_t i = 0; i < length; ++i) {
        context.out<T>()[start + i] = static_cast<T>(exponents[i] - log_total);
      }
    });
  });
  visit_among<int8_t, uint8_t>(input.dtype, [&]<typename T>(T) {
    const QuantizedSoftmax softmax(1, input.quantization.scale());
    for_each_row(context, [&](int64_t start, int64_t length) {
      softmax.log_row(context.in<T>(0) + start, context.out<T>() + start, length);
    });
  });
  return {};
}

void LogSoftmax::bound(const BoundContext& context) const {
  for_each_row(context,
               [&](int64_t start, int64_t length) { bound_log_row(context, start, length); });
}

}  // namespace ferrule::ops

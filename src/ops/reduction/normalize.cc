#include "ops/reduction/normalize.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/linear/weighted_sum.h"
#include "ops/quantization/inverse_sqrt.h"

namespace ferrule::ops {
namespace {

double sum_of_squares(const float* values, int64_t count) noexcept {
  return sum_of(count, [=](int64_t i) { return double{values[i]} * values[i]; });
}

/// The Euclidean length of the errors of `count` input elements; 0 if the input is exact.
double length_of_errors(const BoundContext& context, int64_t first, int64_t count) noexcept {
  const float* errors = context.input_errors[0];
  return errors == nullptr ? 0 : std::sqrt(sum_of_squares(errors + first, count));
}

void normalize_row(const float* input, int64_t depth, double least_length, float* output) noexcept {
  const double length = larger(std::sqrt(sum_of_squares(input, depth)), least_length);
  for (int64_t i = 0; i < depth; ++i) output[i] = static_cast<float>(input[i] / length);
}

template <typename T>
void normalize_quantized_row(const EvalContext& context, int64_t first, int64_t depth) noexcept {
  const T* input = context.in<T>(0) + first;
  const int32_t zero_point = context.input(0).quantization.zero_point();
  const auto square = [&](int64_t i) {
    return int64_t{input[i] - zero_point} * (input[i] - zero_point);
  };
  FixedMultiplier inverse = fixed_inverse_sqrt(sum_of(depth, square));
  // The output's 128 steps enter by the shift for int8 and by the value for uint8, which can round
  // differently.
  constexpr int32_t kFactor = std::is_signed_v<T> ? 1 : 128;
  if constexpr (std::is_signed_v<T>) inverse.shift += 7;
  const QuantizedOutput output(context.output());
  for (int64_t i = 0; i < depth; ++i) {
    context.out<T>()[first + i] = output.store<T>(inverse.apply((input[i] - zero_point) * kFactor));
  }
}

/// The elements [first, first + count) whose squares divide one element.
struct Neighbours {
  int64_t first;
  int64_t count;
};

Neighbours neighbours(int64_t at, int64_t depth, int64_t radius) noexcept {
  const int64_t channel = at % depth;
  const int64_t before = std::min(channel, radius);
  return {at - before, before + 1 + std::min(depth - 1 - channel, radius)};
}

}  // namespace

void L2Normalize::list_attributes(Attributes& list) const {
  list.add("least_length", least_length);
}

void L2Normalize::infer(InferContext& context) const {
  context.expect_operands(1);
  expect_one_type(context, 1, {DType::float32, DType::int8, DType::uint8});
  expect_8_bit_scales(context, 1);
  const TensorInfo& output = context.output();
  const int32_t middle = output.dtype == DType::uint8 ? 128 : 0;
  if (output.is_quantized() &&
      (output.quantization.scale() != 1.0F / 128 || output.quantization.zero_point() != middle)) {
    fail(ErrorCode::invalid_model,
         "its output has scale {} and zero point {}, and must have 1/128 and {}",
         output.quantization.scale(), output.quantization.zero_point(), middle);
  }
  context.output_shapes[0] = context.input(0).shape;
}

Status L2Normalize::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& output = context.output();
  const int64_t depth = output.shape.back();
  for (int64_t first = 0; first < output.shape.element_count(); first += depth) {
    if (output.dtype == DType::float32) {
      normalize_row(context.in<float>(0) + first, depth, least_length,
                    context.out<float>() + first);
    }
    visit_among<int8_t, uint8_t>(
        output.dtype, [&]<typename T>(T) { normalize_quantized_row<T>(context, first, depth); });
  }
  return {};
}

void L2Normalize::bound(const BoundContext& context) const {
  const Shape& shape = context.output().shape;
  const int64_t depth = shape.back();
  const double least = least_length;
  for (int64_t first = 0; first < shape.element_count(); first += depth) {
    // A vector's length moves by no more than the length of the vector's move.
    const double length = std::sqrt(sum_of_squares(context.in<float>(0) + first, depth));
    const double underflow = std::sqrt(static_cast<double>(depth) * kUnderflowError);
    const double length_error = rounded_bound(
        length, length_of_errors(context, first, depth) + underflow, context.sum_error(depth));
    const double divisor = std::max(length - length_error, least);
    for (int64_t at = first; at < first + depth; ++at) {
      const double result = context.out<float>()[at];
      const double moved = (context.input_error(0, at) + std::abs(result) * length_error) / divisor;
      // A reciprocal and a product may stand for the division.
      context.output_errors[0][at] = rounded_bound(result, moved, 2 * kRoundingError);
    }
  }
}

void ResponseNormalize::list_attributes(Attributes& list) const {
  list.add("radius", radius);
  list.add("bias", bias);
  list.add("alpha", alpha);
  list.add("beta", beta);
}

void ResponseNormalize::infer(InferContext& context) const {
  context.expect_operands(1);
  expect_one_type(context, 1, {DType::float32});
  if (radius < 0) fail(ErrorCode::invalid_model, "its radius, {}, is negative", radius);
  context.output_shapes[0] = context.input(0).shape;
}

Status ResponseNormalize::evaluate(const EvalContext& context) const noexcept {
  const Shape& shape = context.output().shape;
  const auto* input = context.in<float>(0);
  for (int64_t at = 0; at < shape.element_count(); ++at) {
    const auto [first, count] = neighbours(at, shape.back(), radius);
    const double base = bias + alpha * sum_of_squares(input + first, count);
    context.out<float>()[at] = static_cast<float>(input[at] * std::pow(base, -double{beta}));
  }
  return {};
}

void ResponseNormalize::bound(const BoundContext& context) const {
  const Shape& shape = context.output().shape;
  const auto* input = context.in<float>(0);
  const auto power = [this](double base) { return std::pow(base, -double{beta}); };
  for (int64_t at = 0; at < shape.element_count(); ++at) {
    const auto [first, count] = neighbours(at, shape.back(), radius);
    const double squares = sum_of_squares(input + first, count);
    const double length = std::sqrt(squares);
    const double length_error = length_of_errors(context, first, count);
    const double squares_error = product_error(length, length_error, length, length_error) +
                                 static_cast<double>(count) * kUnderflowError;
    const double base = bias + alpha * squares;
    const double base_error =
        rounded_bound(std::abs(bias) + std::abs(alpha) * squares, std::abs(alpha) * squares_error,
                      context.sum_error(count + 1));
    // A power is monotonic on each side of 0. As exp(-beta * log(base)), its relative error follows
    // the absolute error of the exponent.
    const double factor = power(base);
    const double moved = larger(std::abs(power(base - base_error) - factor),
                                std::abs(power(base + base_error) - factor));
    const double factor_error =
        base_error < std::abs(base)
            ? rounded_bound(factor, moved,
                            kPolynomialError * (1 + std::abs(beta * std::log(std::abs(base)))))
            : HUGE_VAL;
    context.output_errors[0][at] = rounded_bound(
        input[at] * factor,
        product_error(input[at], context.input_error(0, at), factor, factor_error), kRoundingError);
  }
}

int64_t ResponseNormalize::macs(const Operands& operands) const {
  return count_macs(operands, std::min(2 * int64_t{radius} + 1, operands.output().shape.back()));
}

}  // namespace ferrule::ops

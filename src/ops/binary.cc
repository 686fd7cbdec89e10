#include "ops/binary.h"

#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "base/fail.h"
#include "ops/broadcast.h"
#include "ops/error_budget.h"
#include "ops/numeric_types.h"

namespace ferrule::ops {
namespace {

template <typename Visitor>
void for_each_pair(const Operands& operands, const Visitor& visit) {
  for_each_broadcast(operands.output().shape.extents(), operands.input(0).shape.extents(),
                     operands.input(1).shape.extents(), visit);
}

template <typename T, typename Function>
void combine(const EvalContext& context, const Function& function) {
  const T* a = context.in<T>(0);
  const T* b = context.in<T>(1);
  T* output = context.out<T>();
  for_each_pair(context, [&](int64_t at, int64_t a_at, int64_t b_at) {
    output[at] = function(a[a_at], b[b_at]);
  });
}

bool picks_an_operand(BinaryKind kind) {
  return kind == BinaryKind::maximum || kind == BinaryKind::minimum;
}

float float_value(BinaryKind kind, float a, float b) {
  switch (kind) {
    case BinaryKind::add:
      return a + b;
    case BinaryKind::div:
      return a / b;
    case BinaryKind::floor_div:
      return static_cast<float>(std::floor(double{a} / b));
    case BinaryKind::maximum:
      return larger(a, b);
    case BinaryKind::minimum:
      return smaller(a, b);
    case BinaryKind::mul:
      return a * b;
    case BinaryKind::prelu:
      return a >= 0 ? a : a * b;
    case BinaryKind::sub:
      break;
  }
  return a - b;
}

double quotient_error(double a, double a_error, double b, double b_error) {
  if (b_error >= std::abs(b)) return std::numeric_limits<double>::infinity();
  return (a_error + std::abs(a / b) * b_error) / (std::abs(b) - b_error);
}

float bound_value(BinaryKind kind, float a, double a_error, float b, double b_error) {
  const double result = float_value(kind, a, b);
  switch (kind) {
    case BinaryKind::div:  // Allows a * (1 / b).
      return rounded_bound(result, quotient_error(a, a_error, b, b_error), 2 * kRoundingError);
    case BinaryKind::floor_div: {
      const double exact = double{a} / b;
      const double error =
          quotient_error(a, a_error, b, b_error) + 2 * kRoundingError * std::abs(exact);
      return stored_bound(std::floor(exact + error) - std::floor(exact - error));
    }
    case BinaryKind::maximum:
    case BinaryKind::minimum:
      return static_cast<float>(larger(a_error, b_error));
    case BinaryKind::mul:
      return rounded_bound(result, product_error(a, a_error, b, b_error), kRoundingError);
    case BinaryKind::prelu:
      if (a >= a_error) return static_cast<float>(a_error);
      return rounded_bound(result, larger(a_error, product_error(a, a_error, b, b_error)),
                           kRoundingError);
    case BinaryKind::add:
    case BinaryKind::sub:
      break;
  }
  return rounded_bound(result, a_error + b_error, kRoundingError);
}

/// Wraps on overflow. A divisor is not 0.
int64_t integer_value(BinaryKind kind, int64_t a, int64_t b) {
  const auto wrapping = [&](auto operation) {
    return static_cast<int64_t>(operation(static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
  };
  switch (kind) {
    case BinaryKind::add:
      return wrapping(std::plus{});
    case BinaryKind::div:
    case BinaryKind::floor_div: {
      if (b == -1) return wrapping(std::multiplies{});
      const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
      return a / b - (kind == BinaryKind::floor_div && rounded_up ? 1 : 0);
    }
    case BinaryKind::maximum:
      return std::max(a, b);
    case BinaryKind::minimum:
      return std::min(a, b);
    case BinaryKind::mul:
      return wrapping(std::multiplies{});
    case BinaryKind::prelu:
      return a >= 0 ? a : wrapping(std::multiplies{});
    case BinaryKind::sub:
      break;
  }
  return wrapping(std::minus{});
}

/// a / b * multiplier, for b other than 0, through a fixed-point reciprocal.
int32_t quantized_quotient(int32_t a, int32_t b, FixedMultiplier multiplier) {
  if (b < 0) return quantized_quotient(-a, -b, multiplier);
  const FixedReciprocal reciprocal = fixed_reciprocal(b);
  const int headroom = std::countl_zero(static_cast<uint32_t>(a < 0 ? ~a : a)) - 1;
  const int32_t quotient = multiply_q31(a << headroom, reciprocal.mantissa);
  const int32_t scaled = multiply_q31(quotient, multiplier.mantissa);
  const int shift = multiplier.shift - reciprocal.exponent - headroom;
  return shift > 0 ? saturating_shift_left(scaled, shift)
                   : rounding_shift_right(scaled, std::min(-shift, 62));
}

template <typename T>
void combine_quantized(const Binary& binary, const EvalContext& context) {
  const Quantization& left = context.input(0).quantization;
  const Quantization& right = context.input(1).quantization;
  const QuantizedOutput output(context.output(), binary.activation);
  const auto on_steps = [&](const auto& function) {
    combine<T>(context, [&, a_zero = left.zero_point(), b_zero = right.zero_point()](T a, T b) {
      return output.store<T>(function(a - a_zero, b - b_zero));
    });
  };
  if (binary.kind == BinaryKind::add || binary.kind == BinaryKind::sub) {
    const auto sum = QuantizedAdd::from(context);
    on_steps([&](int32_t a, int32_t b) {
      return binary.kind == BinaryKind::add ? sum.add(a, b) : sum.subtract(a, b);
    });
  } else if (binary.kind == BinaryKind::div) {
    const float output_scale = context.output().quantization.scale();
    const auto multiplier = FixedMultiplier::from(left.scale() / (right.scale() * output_scale));
    on_steps([&](int32_t a, int32_t b) { return quantized_quotient(a, b, multiplier); });
  } else {
    const FixedMultiplier product = product_multiplier(context);
    const FixedMultiplier ratio = float32_ratio(context.input(0), context.output());
    on_steps([&](int32_t a, int32_t b) {
      return binary.kind == BinaryKind::prelu && a >= 0 ? ratio.apply(a) : product.apply(a * b);
    });
  }
}

template <typename T>
Status evaluate_integers(const Binary& binary, const EvalContext& context) {
  if (binary.kind == BinaryKind::div || binary.kind == BinaryKind::floor_div) {
    const T* divisors = context.in<T>(1);
    for (int64_t at = 0; at < context.input(1).shape.element_count(); ++at) {
      if (divisors[at] == context.input(1).quantization.zero_point()) {
        return {"an integer is divided by zero, at this position of the divisor", at};
      }
    }
  }
  if constexpr (sizeof(T) == 1) {
    if (!picks_an_operand(binary.kind)) {
      combine_quantized<T>(binary, context);
      return {};
    }
  }
  const Range<float> limits = activation_range(binary.activation);
  const Range<T> range{saturate<T>(limits.min), saturate<T>(limits.max)};
  combine<T>(context, [&](T a, T b) {
    return range.clamp(static_cast<T>(integer_value(binary.kind, a, b)));
  });
  return {};
}

void check_types(const Binary& binary, const Operands& operands) {
  expect_one_type(operands, 2,
                  {DType::float32, DType::int8, DType::uint8, DType::int32, DType::int64});
  const bool bytes = is_8_bit(operands.output().dtype);
  if (picks_an_operand(binary.kind)) {
    // These compare the stored values, as in LiteRT, whose converter gives all three one scale.
    expect_no_channel_scales(operands, 2);
    if (bytes && binary.activation != Activation::none) refuse_types(operands);
  } else {
    expect_8_bit_scales(operands, 2);
    if (bytes && binary.kind == BinaryKind::floor_div) refuse_types(operands);
  }
}

}  // namespace

QuantizedAdd QuantizedAdd::from(const Operands& operands) noexcept {
  const double left_scale = operands.input(0).quantization.scale();
  const double right_scale = operands.input(1).quantization.scale();
  const double common_scale = 2 * std::max(left_scale, right_scale);
  const double output_scale = operands.output().quantization.scale();
  return {FixedMultiplier::from(left_scale / common_scale),
          FixedMultiplier::from(right_scale / common_scale),
          FixedMultiplier::from(common_scale / std::ldexp(output_scale, kLeftShift))};
}

FixedMultiplier product_multiplier(const Operands& operands) noexcept {
  // All in float32, as in LiteRT.
  return FixedMultiplier::from(operands.input(0).quantization.scale() *
                               operands.input(1).quantization.scale() /
                               operands.output().quantization.scale());
}

void Binary::infer(InferContext& context) const {
  context.expect_operands(2);
  check_types(*this, context);
  const Shape& a = context.input(0).shape;
  const Shape& b = context.input(1).shape;
  const auto shape = broadcast(a, b);
  if (!shape) {
    fail(ErrorCode::invalid_model, "shapes {} and {} do not broadcast", to_string(a), to_string(b));
  }
  context.output_shapes[0] = *shape;
}

Status Binary::evaluate(const EvalContext& context) const noexcept {
  if (context.output().dtype == DType::float32) {
    const Range<float> range = activation_range(activation);
    combine<float>(context, [&](float a, float b) { return range.clamp(float_value(kind, a, b)); });
  }
  Status status;
  visit_among<int8_t, uint8_t, int32_t, int64_t>(context.output().dtype, [&]<typename T>(T) {
    status = evaluate_integers<T>(*this, context);
  });
  return status;
}

void Binary::bound(const BoundContext& context) const {
  for_each_pair(context, [&](int64_t at, int64_t a_at, int64_t b_at) {
    context.output_errors[0][at] =
        bound_value(kind, context.in<float>(0)[a_at], context.input_error(0, a_at),
                    context.in<float>(1)[b_at], context.input_error(1, b_at));
  });
}

}  // namespace ferrule::ops

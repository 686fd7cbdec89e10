#include "ops/elementwise/binary_quantized.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "ops/core/numeric_types.h"
#include "ops/elementwise/broadcast_pairs.h"
#include "ops/quantization/integer_types.h"

namespace ferrule::ops {
namespace {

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

/// `function` takes the inputs' stored values less their zero points, and gives the output's.
template <typename Function>
void combine_steps(const Binary& binary, const EvalContext& context, const Function& function) {
  const int32_t a_zero = context.input(0).quantization.zero_point();
  const int32_t b_zero = context.input(1).quantization.zero_point();
  const QuantizedOutput output(context.output(), binary.activation);
  const auto on_stored = [&](int32_t a, int32_t b) {
    return output.store<int32_t>(function(a - a_zero, b - b_zero));
  };
  if (context.input(1).dtype != context.output().dtype) {  // The int8 slopes of an int16 prelu.
    combine<int16_t, int8_t>(context, on_stored);
    return;
  }
  visit_among<int8_t, uint8_t, int16_t>(context.output().dtype,
                                        [&]<typename T>(T) { combine<T>(context, on_stored); });
}

/// The right shift that takes input `i` to the output's scale, if there is one.
std::optional<int> shift_to_output(const Operands& operands, size_t i) {
  const std::optional<int> from = binary_exponent(operands.input(i).quantization.scale());
  const std::optional<int> to = binary_exponent(operands.output().quantization.scale());
  if (!from || !to || *from > *to) return std::nullopt;
  return std::min(*to - *from, 62);
}

void add_or_subtract(const Binary& binary, const EvalContext& context) {
  const bool adds = binary.kind == BinaryKind::add;
  if (binary.shifts_powers_of_two && context.output().dtype == DType::int16) {
    const std::optional<int> left = shift_to_output(context, 0);
    const std::optional<int> right = shift_to_output(context, 1);
    if (left && right && std::min(*left, *right) == 0) {
      combine_steps(binary, context, [adds, a_bits = *left, b_bits = *right](int32_t a, int32_t b) {
        return rounding_shift_right(a, a_bits) + rounding_shift_right(adds ? b : -b, b_bits);
      });
      return;
    }
  }
  const auto sum = QuantizedAdd::from(context);
  combine_steps(binary, context,
                [&](int32_t a, int32_t b) { return adds ? sum.add(a, b) : sum.subtract(a, b); });
}

void combine_in_float32(const Binary& binary, const EvalContext& context) {
  const float a_scale = context.input(0).quantization.scale();
  const float b_scale = context.input(1).quantization.scale();
  const float output_scale = context.output().quantization.scale();
  combine_steps(binary, context, [&](int32_t a_steps, int32_t b_steps) {
    const float a = static_cast<float>(a_steps) * a_scale;
    const float b = static_cast<float>(b_steps) * b_scale;
    const float result = binary.kind == BinaryKind::mul   ? a * b
                         : binary.kind == BinaryKind::sub ? a - b
                                                          : a + b;
    return saturate<int32_t>(std::nearbyint(result / output_scale));
  });
}

/// The scale that both inputs of a sum go to, before their left shift.
double common_scale(const Operands& operands) {
  return 2.0 *
         std::max(operands.input(0).quantization.scale(), operands.input(1).quantization.scale());
}

void square_difference(const Binary& binary, const EvalContext& context) {
  constexpr int kLeftShift = 7;  // The most that keeps the square within int32.
  const auto sum = QuantizedAdd::from(context);
  const double common = common_scale(context);
  const double output_scale = context.output().quantization.scale();
  const auto to_output =
      FixedMultiplier::from(common * common / std::ldexp(output_scale, 2 * kLeftShift));
  combine_steps(binary, context, [&](int32_t a, int32_t b) {
    const int32_t difference = sum.left.apply(a << kLeftShift) - sum.right.apply(b << kLeftShift);
    return to_output.apply(difference * difference);
  });
}

}  // namespace

QuantizedAdd QuantizedAdd::from(const Operands& operands) noexcept {
  const int left_shift = operands.output().dtype == DType::int16 ? 15 : kLeftShift;
  const double common = common_scale(operands);
  const double output_scale = operands.output().quantization.scale();
  return {FixedMultiplier::from(operands.input(0).quantization.scale() / common),
          FixedMultiplier::from(operands.input(1).quantization.scale() / common),
          FixedMultiplier::from(common / std::ldexp(output_scale, left_shift)), left_shift};
}

FixedMultiplier product_multiplier(const Operands& operands) noexcept {
  // All in float32, as in LiteRT.
  return FixedMultiplier::from(operands.input(0).quantization.scale() *
                               operands.input(1).quantization.scale() /
                               operands.output().quantization.scale());
}

void evaluate_quantized(const Binary& binary, const EvalContext& context) noexcept {
  if (binary.goes_through_float32) {
    combine_in_float32(binary, context);
  } else if (binary.kind == BinaryKind::add || binary.kind == BinaryKind::sub) {
    add_or_subtract(binary, context);
  } else if (binary.kind == BinaryKind::squared_difference) {
    square_difference(binary, context);
  } else if (binary.kind == BinaryKind::div) {
    const auto multiplier = FixedMultiplier::from(
        context.input(0).quantization.scale() /
        (context.input(1).quantization.scale() * context.output().quantization.scale()));
    combine_steps(binary, context,
                  [&](int32_t a, int32_t b) { return quantized_quotient(a, b, multiplier); });
  } else {
    const FixedMultiplier product = product_multiplier(context);
    const FixedMultiplier ratio = float32_ratio(context.input(0), context.output());
    combine_steps(binary, context, [&](int32_t a, int32_t b) {
      return binary.kind == BinaryKind::prelu && a >= 0 ? ratio.apply(a) : product.apply(a * b);
    });
  }
}

}  // namespace ferrule::ops

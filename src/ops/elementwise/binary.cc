#include "ops/elementwise/binary.h"

#include <cmath>
#include <functional>
#include <limits>
#include <numbers>

#include "ops/core/any_float.h"
#include "ops/core/attributes.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"
#include "ops/elementwise/binary_quantized.h"
#include "ops/elementwise/broadcast_pairs.h"
#include "ops/quantization/integer_types.h"

namespace ferrule::ops {
namespace {

bool picks_an_operand(BinaryKind kind) {
  return kind == BinaryKind::maximum || kind == BinaryKind::minimum;
}

/// From the remainder that has the dividend's sign to the one that has the divisor's.
template <typename T>
T floored(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

template <typename T>
T float_value(BinaryKind kind, T a, T b) {
  // clang-format off
  switch (kind) {
    case BinaryKind::add:                return a + b;
    case BinaryKind::atan2:              return static_cast<T>(std::atan2(double{a}, b));
    case BinaryKind::div:                return a / b;
    case BinaryKind::floor_div:          return static_cast<T>(std::floor(double{a} / b));
    case BinaryKind::floor_mod:          return floored(std::fmod(a, b), b);
    case BinaryKind::maximum:            return larger(a, b);
    case BinaryKind::minimum:            return smaller(a, b);
    case BinaryKind::mul:                return a * b;
    case BinaryKind::pow:                return static_cast<T>(std::pow(double{a}, b));
    case BinaryKind::prelu:              return a >= 0 ? a : a * b;
    case BinaryKind::squared_difference: return (a - b) * (a - b);
    case BinaryKind::truncated_mod:      return std::fmod(a, b);
    case BinaryKind::bitwise_and:        // infer() refuses floats for these six.
    case BinaryKind::bitwise_or:
    case BinaryKind::bitwise_xor:
    case BinaryKind::logical_and:
    case BinaryKind::logical_or:
    case BinaryKind::right_shift:
    case BinaryKind::sub:                break;
  }
  // clang-format on
  return a - b;
}

double quotient_error(double a, double a_error, double b, double b_error) {
  if (b_error >= std::abs(b)) return std::numeric_limits<double>::infinity();
  return (a_error + std::abs(a / b) * b_error) / (std::abs(b) - b_error);
}

/// The angle that the inputs' errors span, as seen from the origin.
double angle_error(double y, double y_error, double x, double x_error) {
  const double reach = std::hypot(y_error, x_error);
  if (reach == 0) return 0;
  const bool may_cross_the_cut = x <= x_error && std::abs(y) <= y_error;
  if (may_cross_the_cut || reach >= std::hypot(y, x)) return 2 * std::numbers::pi;
  return std::asin(reach / std::hypot(y, x));
}

/// A remainder moves with its operands, until the whole quotient changes and it jumps by b.
double remainder_error(double a, double a_error, double b, double b_error) {
  if (a_error == 0 && b_error == 0) return 0;
  const double error = quotient_error(a, a_error, b, b_error);
  const double whole = std::floor(a / b - error);
  if (whole != std::floor(a / b + error)) return 2 * (std::abs(b) + b_error);
  return a_error + std::abs(whole) * b_error;
}

/// A power is monotonic in each operand on either side of a base of zero.
double power_error(double a, double a_error, double b, double b_error) {
  if (a_error == 0 && b_error == 0) return 0;
  double error = 0;
  for (const double base : {a - a_error, std::abs(a) <= a_error ? 0 : a, a + a_error}) {
    for (const double exponent : {b - b_error, b + b_error}) {
      error = larger(error, std::abs(std::pow(base, exponent) - std::pow(a, b)));
    }
  }
  return error;
}

float binary_bound(BinaryKind kind, float a, double a_error, float b, double b_error) {
  const double result = float_value(kind, a, b);
  switch (kind) {
    case BinaryKind::atan2:
      return rounded_bound(result, angle_error(a, a_error, b, b_error), kPolynomialError);
    case BinaryKind::div:  // Allows a * (1 / b).
      return rounded_bound(result, quotient_error(a, a_error, b, b_error), 2 * kRoundingError);
    case BinaryKind::floor_div: {
      const double exact = double{a} / b;
      const double error =
          quotient_error(a, a_error, b, b_error) + 2 * kRoundingError * std::abs(exact);
      return stored_bound(std::floor(exact + error) - std::floor(exact - error));
    }
    case BinaryKind::truncated_mod:  // Apart from its sign, it is floor_mod of the magnitudes.
      return rounded_bound(result, remainder_error(std::abs(a), a_error, std::abs(b), b_error),
                           kRoundingError);
    case BinaryKind::floor_mod:
      return rounded_bound(result, remainder_error(a, a_error, b, b_error), kRoundingError);
    case BinaryKind::maximum:
    case BinaryKind::minimum:
      return static_cast<float>(larger(a_error, b_error));
    case BinaryKind::mul:
      return rounded_bound(result, product_error(a, a_error, b, b_error), kRoundingError);
    case BinaryKind::pow: {
      // Allows exp(b * log(a)), where the exponent's error becomes a relative one.
      const double exponent = result == 0 ? 0 : std::abs(std::log(std::abs(result)));
      return rounded_bound(result, power_error(a, a_error, b, b_error),
                           kPolynomialError + exponent * (kPolynomialError + kRoundingError));
    }
    case BinaryKind::prelu:
      if (a >= a_error) return static_cast<float>(a_error);
      return rounded_bound(result, larger(a_error, product_error(a, a_error, b, b_error)),
                           kRoundingError);
    case BinaryKind::squared_difference: {
      const double difference = double{a} - b;
      const double error = rounded_bound(difference, a_error + b_error, kRoundingError);
      return rounded_bound(result, product_error(difference, error, difference, error),
                           kRoundingError);
    }
    case BinaryKind::add:
    case BinaryKind::bitwise_and:
    case BinaryKind::bitwise_or:
    case BinaryKind::bitwise_xor:
    case BinaryKind::logical_and:
    case BinaryKind::logical_or:
    case BinaryKind::right_shift:
    case BinaryKind::sub:
      break;
  }
  return rounded_bound(result, a_error + b_error, kRoundingError);
}

uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) power *= base;
  }
  return power;
}

/// Wraps on overflow. A divisor is not 0, and an exponent is not negative.
int64_t binary_integer_value(BinaryKind kind, int64_t a, int64_t b, int bits) {
  const auto wrapping = [&](auto operation) {
    return static_cast<int64_t>(operation(static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
  };
  switch (kind) {
    case BinaryKind::add:
      return wrapping(std::plus{});
    case BinaryKind::bitwise_and:
      return a & b;
    case BinaryKind::bitwise_or:
      return a | b;
    case BinaryKind::bitwise_xor:
      return a ^ b;
    case BinaryKind::div:
    case BinaryKind::floor_div: {
      if (b == -1) return wrapping(std::multiplies{});
      const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
      return a / b - (kind == BinaryKind::floor_div && rounded_up ? 1 : 0);
    }
    case BinaryKind::floor_mod:
      return b == -1 ? 0 : floored(a % b, b);
    case BinaryKind::logical_and:
      return a != 0 && b != 0 ? 1 : 0;
    case BinaryKind::logical_or:
      return a != 0 || b != 0 ? 1 : 0;
    case BinaryKind::maximum:
      return std::max(a, b);
    case BinaryKind::minimum:
      return std::min(a, b);
    case BinaryKind::mul:
      return wrapping(std::multiplies{});
    case BinaryKind::pow:
      return wrapping(wrapping_power);
    case BinaryKind::prelu:
      return a >= 0 ? a : wrapping(std::multiplies{});
    case BinaryKind::right_shift:
      return a >> std::clamp<int64_t>(b, 0, bits - 1);
    case BinaryKind::squared_difference:
      return wrapping([](uint64_t x, uint64_t y) { return (x - y) * (x - y); });
    case BinaryKind::truncated_mod:
      return b == -1 ? 0 : a % b;
    case BinaryKind::atan2:  // infer() refuses integers for it.
    case BinaryKind::sub:
      break;
  }
  return wrapping(std::minus{});
}

/// For uint64, whose upper half binary_integer_value() would take for negative.
uint64_t unsigned_value(BinaryKind kind, uint64_t a, uint64_t b) {
  if (kind == BinaryKind::div || kind == BinaryKind::floor_div) return a / b;
  if (kind == BinaryKind::floor_mod || kind == BinaryKind::truncated_mod) return a % b;
  if (kind == BinaryKind::maximum) return std::max(a, b);
  if (kind == BinaryKind::minimum) return std::min(a, b);
  if (kind == BinaryKind::right_shift) return a >> std::min<uint64_t>(b, 63);
  return static_cast<uint64_t>(
      binary_integer_value(kind, static_cast<int64_t>(a), static_cast<int64_t>(b), 64));
}

template <typename T>
Status check_right_operand(BinaryKind kind, const EvalContext& context) {
  const bool divides = kind == BinaryKind::div || kind == BinaryKind::floor_div ||
                       kind == BinaryKind::floor_mod || kind == BinaryKind::truncated_mod;
  if (!divides && kind != BinaryKind::pow) return {};
  const int64_t zero = context.input(1).quantization.zero_point();
  for (int64_t at = 0; at < context.input(1).shape.element_count(); ++at) {
    const int64_t value = context.in<T>(1)[at] - zero;
    if (divides && value == 0) {
      return {kDivisionByZero, at};
    }
    if (!divides && value < 0) return {"an integer is raised to a negative power", value};
  }
  return {};
}

template <typename T>
Status evaluate_integers(const Binary& binary, const EvalContext& context) {
  if (const Status status = check_right_operand<T>(binary.kind, context); !status.ok()) {
    return status;
  }
  if (context.output().is_quantized() && !picks_an_operand(binary.kind)) {
    evaluate_quantized(binary, context);
    return {};
  }
  const Range<float> limits = activation_range(binary.activation);
  const Range<T> range{saturate<T>(limits.min), saturate<T>(limits.max)};
  combine<T>(context, [&](T a, T b) {
    return range.clamp(static_cast<T>(binary_integer_value(binary.kind, a, b, 8 * sizeof(T))));
  });
  return {};
}

bool is_int16_prelu(const Operands& operands) {
  return has_type(operands.input(0), {}, {DType::int16}) &&
         has_type(operands.input(1), {}, {DType::int8}) &&
         has_type(operands.output(), {}, {DType::int16});
}

/// Whether the operands are of a 64-bit type that the kind computes in. Every real type of other
/// formats fits in one of these.
bool is_wide(const Binary& binary, const Operands& operands) {
  using enum BinaryKind;
  const DType dtype = operands.output().dtype;
  const BinaryKind kind = binary.kind;
  if (kind == logical_and || kind == logical_or) return false;
  const bool on_bits =
      kind == bitwise_and || kind == bitwise_or || kind == bitwise_xor || kind == right_shift;
  if (dtype == DType::int64) return kind != atan2;
  if (binary.activation != Activation::none) return false;
  return (dtype == DType::float64 && !on_bits) ||
         (dtype == DType::uint64 && kind != atan2 && kind != prelu);
}

void check_binary_types(const Binary& binary, const Operands& operands) {
  using enum DType;
  const auto expect = [&](DTypes plain, DTypes quantized = {}) {
    expect_shared_type(operands, 2, plain, quantized);
  };
  if (is_wide(binary, operands)) return expect({float64, int64, uint64});
  const bool activates = binary.activation != Activation::none;
  switch (binary.kind) {
    case BinaryKind::add:
      return expect({float16, float32, int16, int32, int64}, {int8, uint8, int16});
    case BinaryKind::atan2:
      return expect({float16, float32, float64});
    case BinaryKind::bitwise_and:
    case BinaryKind::bitwise_or:
    case BinaryKind::bitwise_xor:
    case BinaryKind::right_shift:
      return expect({int8, uint8, int16, uint16, int32, uint32});
    case BinaryKind::div:
    case BinaryKind::sub:
      return expect({float32, int32, int64}, {int8, uint8, int16});
    case BinaryKind::floor_div:
    case BinaryKind::floor_mod:
    case BinaryKind::truncated_mod:
      return expect({float32, int8, int16, int32, int64});
    case BinaryKind::logical_and:
    case BinaryKind::logical_or:
      return expect({boolean});
    case BinaryKind::maximum:
    case BinaryKind::minimum:
      // These compare the stored values, as in LiteRT, whose converter gives all three one scale.
      expect_one_type(operands, 2, {float16, float32, int8, uint8, int16, int32, int64});
      if (activates && operands.output().is_quantized()) refuse_types(operands);
      return expect_no_channel_scales(operands, 2);
    case BinaryKind::mul:
      if (activates && operands.output().dtype == complex64) refuse_types(operands);
      return expect({float16, float32, complex64, int16, int32, uint32, int64},
                    {int8, uint8, int16});
    case BinaryKind::pow:
      return expect({float32, int32});
    case BinaryKind::prelu:
      if (is_int16_prelu(operands)) return;
      return expect({float32, int32, int64}, {int8, uint8});
    case BinaryKind::squared_difference:
      return expect({float32, int32}, {int8});
  }
}

}  // namespace

std::string_view Binary::op_name() const noexcept {
  // clang-format off
  switch (kind) {
    case BinaryKind::add:                return "add";
    case BinaryKind::atan2:              return "atan2";
    case BinaryKind::bitwise_and:        return "bitwise_and";
    case BinaryKind::bitwise_or:         return "bitwise_or";
    case BinaryKind::bitwise_xor:        return "bitwise_xor";
    case BinaryKind::div:                return "div";
    case BinaryKind::floor_div:          return "floor_div";
    case BinaryKind::floor_mod:          return "floor_mod";
    case BinaryKind::logical_and:        return "logical_and";
    case BinaryKind::logical_or:         return "logical_or";
    case BinaryKind::maximum:            return "maximum";
    case BinaryKind::minimum:            return "minimum";
    case BinaryKind::mul:                return "mul";
    case BinaryKind::pow:                return "pow";
    case BinaryKind::prelu:              return "prelu";
    case BinaryKind::right_shift:        return "right_shift";
    case BinaryKind::squared_difference: return "squared_difference";
    case BinaryKind::sub:                return "sub";
    case BinaryKind::truncated_mod:      return "truncated_mod";
  }
  // clang-format on
  return {};
}

void Binary::list_attributes(Attributes& list) const {
  list.add("activation", enumerator_name(activation));
  list.add("shifts_powers_of_two", shifts_powers_of_two);
  list.add("goes_through_float32", goes_through_float32);
}

void Binary::infer(InferContext& context) const {
  context.expect_operands(2);
  check_binary_types(*this, context);
  context.output_shapes[0] = broadcast_or_fail(context.input(0).shape, context.input(1).shape);
}

Status Binary::evaluate(const EvalContext& context) const noexcept {
  const DType dtype = context.output().dtype;
  const Range<float> range = activation_range(activation);
  visit_among<Float16, float>(dtype, [&]<typename T>(T) {
    combine<T>(context, [&](T a, T b) {
      return range.clamp(float_value(kind, static_cast<float>(a), static_cast<float>(b)));
    });
  });
  if (dtype == DType::float64) {
    combine<double>(context, [&](double a, double b) { return float_value(kind, a, b); });
  }
  if (dtype == DType::uint64) {
    const Status status = check_right_operand<int64_t>(kind, context);
    if (!status.ok()) return status;
    combine<uint64_t>(context, [&](uint64_t a, uint64_t b) { return unsigned_value(kind, a, b); });
  }
  if (dtype == DType::complex64) {  // Only mul.
    combine<Complex64>(context, [](Complex64 a, Complex64 b) {
      return Complex64(double{a.real} * b.real - double{a.imag} * b.imag,
                       double{a.real} * b.imag + double{a.imag} * b.real);
    });
  }
  Status status;
  visit_among<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t>(
      dtype == DType::boolean ? DType::uint8 : dtype,
      [&]<typename T>(T) { status = evaluate_integers<T>(*this, context); });
  return status;
}

void Binary::bound(const BoundContext& context) const {
  const auto value = [&](size_t input, int64_t at) {
    return static_cast<float>(float_at(context.output().dtype, context.input_data[input], at));
  };
  for_each_pair(context, [&](int64_t at, int64_t a_at, int64_t b_at) {
    set_float_bound(context, at,
                    binary_bound(kind, value(0, a_at), context.input_error(0, a_at), value(1, b_at),
                                 context.input_error(1, b_at)));
  });
}

}  // namespace ferrule::ops

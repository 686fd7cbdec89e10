#include "ops/elementwise/unary.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/fail.h"
#include "ops/core/any_float.h"
#include "ops/core/attributes.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"
#include "ops/elementwise/unary_quantized.h"
#include "ops/quantization/integer_types.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {
namespace {

double real_value(const Unary& unary, double x) {
  // clang-format off
  switch (unary.kind) {
    case UnaryKind::abs:          return std::abs(x);
    case UnaryKind::acos:         return std::acos(x);
    case UnaryKind::acosh:        return std::acosh(x);
    case UnaryKind::asin:         return std::asin(x);
    case UnaryKind::asinh:        return std::asinh(x);
    case UnaryKind::atan:         return std::atan(x);
    case UnaryKind::atanh:        return std::atanh(x);
    case UnaryKind::ceil:         return std::ceil(x);
    case UnaryKind::cos:          return std::cos(x);
    case UnaryKind::cosh:         return std::cosh(x);
    case UnaryKind::elu:          return x < 0 ? std::expm1(x) : x;
    case UnaryKind::erf:          return std::erf(x);
    case UnaryKind::exp:          return std::exp(x);
    case UnaryKind::expm1:        return std::expm1(x);
    case UnaryKind::floor:        return std::floor(x);
    case UnaryKind::gelu:         return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case UnaryKind::gelu_tanh: {
      constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
      return x / (1 + std::exp(-2 * kSlope * (x + 0.044715 * x * x * x)));
    }
    case UnaryKind::hard_swish:   return x * Range<double>{0, 6}.clamp(x + 3) / 6;
    case UnaryKind::leaky_relu:   return x > 0 ? x : x * unary.alpha;
    case UnaryKind::log:          return std::log(x);
    case UnaryKind::log1p:        return std::log1p(x);
    case UnaryKind::logical_not:  return x == 0 ? 1 : 0;
    case UnaryKind::logistic:     return 1 / (1 + std::exp(-x));
    case UnaryKind::neg:          return -x;
    case UnaryKind::relu:         return x < 0 ? 0 : x;
    case UnaryKind::relu6:        return Range<double>{0, 6}.clamp(x);
    case UnaryKind::relu_0_to_1:  return Range<double>{0, 1}.clamp(x);
    case UnaryKind::relu_n1_to_1: return Range<double>{-1, 1}.clamp(x);
    case UnaryKind::round:        return std::rint(x);
    case UnaryKind::rsqrt:        return 1 / std::sqrt(x);
    case UnaryKind::sign:         return std::abs(x) > 0 ? std::copysign(1.0, x) : std::abs(x);
    case UnaryKind::sin:          return std::sin(x);
    case UnaryKind::sinh:         return std::sinh(x);
    case UnaryKind::sqrt:         return std::sqrt(x);
    case UnaryKind::square:       return x * x;
    case UnaryKind::tan:          return std::tan(x);
    case UnaryKind::tanh:         break;
  }
  // clang-format on
  return std::tanh(x);
}

/// For abs, neg and sign. The lowest value of a type wraps to itself.
int64_t unary_integer_value(UnaryKind kind, int64_t x) {
  if (kind == UnaryKind::sign) return std::clamp<int64_t>(x, -1, 1);
  if (kind == UnaryKind::abs && x >= 0) return x;
  return static_cast<int64_t>(0 - static_cast<uint64_t>(x));
}

/// How far a function that is monotonic near `x` can move; NaN if that leaves its domain.
double monotonic_change(const Unary& unary, double x, double x_error) {
  if (x_error == 0) return 0;
  const double y = real_value(unary, x);
  return larger(std::abs(real_value(unary, x + x_error) - y),
                std::abs(real_value(unary, x - x_error) - y));
}

/// The tangent is monotonic between its poles, which are where the cosine changes sign.
double tangent_change(const Unary& unary, double x, double x_error) {
  const bool may_pass_pole = x_error >= 1 || std::cos(x - x_error) * std::cos(x + x_error) <= 0;
  return may_pass_pole ? std::numeric_limits<double>::infinity()
                       : monotonic_change(unary, x, x_error);
}

/// The bound on `y`, the result at `x`. An input error grows by at most the steepest slope.
float unary_bound(const Unary& unary, double x, double x_error, double y) {
  // Formulas such as 2 * logistic(2x) - 1, or a sine after its angle is reduced, are accurate
  // relative to 1, not to a small result.
  constexpr double kFloor = 2 * kUnitRoundoff;
  switch (unary.kind) {
    case UnaryKind::abs:
    case UnaryKind::logical_not:
    case UnaryKind::neg:
    case UnaryKind::relu:
    case UnaryKind::relu6:
    case UnaryKind::relu_0_to_1:
    case UnaryKind::relu_n1_to_1:
      return static_cast<float>(x_error);
    case UnaryKind::ceil:
    case UnaryKind::floor:
    case UnaryKind::round:
    case UnaryKind::sign:
      return stored_bound(monotonic_change(unary, x, x_error));
    case UnaryKind::elu:  // Allows exp(x) - 1, which has the error of the exponential.
      if (x >= x_error) return static_cast<float>(x_error);
      return rounded_bound(y, x_error + kPolynomialError, kRoundingError);
    case UnaryKind::acos:
    case UnaryKind::acosh:
    case UnaryKind::asin:
    case UnaryKind::asinh:
    case UnaryKind::atan:
    case UnaryKind::atanh:
    case UnaryKind::cosh:
    case UnaryKind::exp:
    case UnaryKind::expm1:
    case UnaryKind::log:
    case UnaryKind::log1p:
    case UnaryKind::sinh:
      // cosh is not monotonic across zero, but it too changes most at the ends of the interval.
      return rounded_bound(y, monotonic_change(unary, x, x_error), kPolynomialError);
    case UnaryKind::erf:
      return rounded_bound(y, 2 * std::numbers::inv_sqrtpi * x_error + kFloor, kPolynomialError);
    case UnaryKind::tan:
      return rounded_bound(y, tangent_change(unary, x, x_error) + kFloor * (1 + y * y),
                           kPolynomialError);
    case UnaryKind::gelu:
    case UnaryKind::gelu_tanh:
      // The gate, (1 + erf) / 2, cancels below zero, so its error is relative to 1.
      return rounded_bound(y, 1.13 * x_error + std::abs(x) * kPolynomialError, 2 * kRoundingError);
    case UnaryKind::hard_swish: {
      // The gate, x / 6 + 1 / 2, cancels near -3, so its error is relative to 1.
      const double gate_error = kRoundingError * std::min(std::abs(x), 3.0);
      return rounded_bound(y, 1.5 * x_error + gate_error, 2 * kRoundingError);
    }
    case UnaryKind::leaky_relu:
      return rounded_bound(y, std::max(1.0F, std::abs(unary.alpha)) * x_error, kRoundingError);
    case UnaryKind::logistic:
      return rounded_bound(y, x_error / 4 + kFloor, kPolynomialError);
    case UnaryKind::sqrt: {
      const double rise = std::sqrt(x + x_error) - std::sqrt(x);
      const double fall = std::sqrt(x) - std::sqrt(std::max(x - x_error, 0.0));
      return rounded_bound(y, std::max(rise, fall), 2 * kRoundingError);
    }
    case UnaryKind::rsqrt:
      return rounded_bound(y, monotonic_change(unary, x, x_error), 2 * kRoundingError);
    case UnaryKind::square:
      return rounded_bound(y, product_error(x, x_error, x, x_error), kRoundingError);
    case UnaryKind::cos:
    case UnaryKind::sin:
    case UnaryKind::tanh:
      break;
  }
  return rounded_bound(y, x_error + kFloor, kPolynomialError);
}

void check_unary_types(UnaryKind kind, const Operands& operands) {
  using enum DType;
  const auto expect = [&](DTypes plain, DTypes quantized = {}) {
    // Whatever takes float32 is computed in float64, and so takes that too.
    if (kind != UnaryKind::logical_not && operands.output().dtype == float64) {
      return expect_shared_type(operands, 1, {float64});
    }
    expect_shared_type(operands, 1, plain, quantized);
  };
  switch (kind) {
    case UnaryKind::abs:
      return expect({float32, int16, int32, int64}, {int8, uint8, int16});
    case UnaryKind::acos:
    case UnaryKind::acosh:
    case UnaryKind::asin:
    case UnaryKind::asinh:
    case UnaryKind::atan:
    case UnaryKind::atanh:
    case UnaryKind::ceil:
    case UnaryKind::cosh:
    case UnaryKind::erf:
    case UnaryKind::expm1:
    case UnaryKind::log1p:
    case UnaryKind::sinh:
    case UnaryKind::square:
    case UnaryKind::tan:
      return expect({float32});
    case UnaryKind::cos:
    case UnaryKind::floor:
    case UnaryKind::round:
    case UnaryKind::sin:
      return expect({float16, float32});
    case UnaryKind::elu:
      return expect({float32}, {int8});
    case UnaryKind::exp:
    case UnaryKind::log:
    case UnaryKind::rsqrt:
      return expect({float32}, {int8, int16});
    case UnaryKind::gelu:
    case UnaryKind::gelu_tanh:
    case UnaryKind::logistic:
    case UnaryKind::tanh:
      return expect({float16, float32}, {int8, uint8, int16});
    case UnaryKind::hard_swish:
    case UnaryKind::relu_0_to_1:
    case UnaryKind::relu_n1_to_1:
      return expect({float32}, {int8, uint8});
    case UnaryKind::leaky_relu:
    case UnaryKind::relu:
    case UnaryKind::relu6:
    case UnaryKind::sqrt:
      return expect({float32}, {int8, uint8, int16});
    case UnaryKind::logical_not:
      return expect({boolean});
    case UnaryKind::neg:
      return expect({float16, float32, int8, int16, int32, int64}, {int8, int16});
    case UnaryKind::sign:
      return expect({float32, int32, int64});
  }
}

}  // namespace

std::string_view Unary::op_name() const noexcept {
  // clang-format off
  switch (kind) {
    case UnaryKind::abs:          return "abs";
    case UnaryKind::acos:         return "acos";
    case UnaryKind::acosh:        return "acosh";
    case UnaryKind::asin:         return "asin";
    case UnaryKind::asinh:        return "asinh";
    case UnaryKind::atan:         return "atan";
    case UnaryKind::atanh:        return "atanh";
    case UnaryKind::ceil:         return "ceil";
    case UnaryKind::cos:          return "cos";
    case UnaryKind::cosh:         return "cosh";
    case UnaryKind::elu:          return "elu";
    case UnaryKind::erf:          return "erf";
    case UnaryKind::exp:          return "exp";
    case UnaryKind::expm1:        return "expm1";
    case UnaryKind::floor:        return "floor";
    case UnaryKind::gelu:         return "gelu";
    case UnaryKind::gelu_tanh:    return "gelu_tanh";
    case UnaryKind::hard_swish:   return "hard_swish";
    case UnaryKind::leaky_relu:   return "leaky_relu";
    case UnaryKind::log:          return "log";
    case UnaryKind::log1p:        return "log1p";
    case UnaryKind::logical_not:  return "logical_not";
    case UnaryKind::logistic:     return "logistic";
    case UnaryKind::neg:          return "neg";
    case UnaryKind::relu:         return "relu";
    case UnaryKind::relu6:        return "relu6";
    case UnaryKind::relu_0_to_1:  return "relu_0_to_1";
    case UnaryKind::relu_n1_to_1: return "relu_n1_to_1";
    case UnaryKind::round:        return "round";
    case UnaryKind::rsqrt:        return "rsqrt";
    case UnaryKind::sign:         return "sign";
    case UnaryKind::sin:          return "sin";
    case UnaryKind::sinh:         return "sinh";
    case UnaryKind::sqrt:         return "sqrt";
    case UnaryKind::square:       return "square";
    case UnaryKind::tan:          return "tan";
    case UnaryKind::tanh:         return "tanh";
  }
  // clang-format on
  return {};
}

void Unary::list_attributes(Attributes& list) const { list.add("alpha", alpha); }

void Unary::infer(InferContext& context) const {
  context.expect_operands(1);
  check_unary_types(kind, context);
  const TensorInfo& output = context.output();
  if ((kind == UnaryKind::logistic || kind == UnaryKind::tanh) && output.dtype == DType::int16 &&
      binary_exponent(output.quantization.scale()) != -15) {
    fail(ErrorCode::unsupported, "its int16 output has the scale {}, and must have 1/32768",
         output.quantization.scale());
  }
  if (!std::isfinite(alpha)) {
    fail(ErrorCode::invalid_model, "its alpha is {} and must be finite", alpha);
  }
  context.output_shapes[0] = context.input(0).shape;
}

Status Unary::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& output = context.output();
  // LiteRT negates the stored values, whatever their scale and zero point.
  if (output.is_quantized() && kind != UnaryKind::neg) return evaluate_quantized(*this, context);
  const auto map = [&]<typename T>(T, const auto& function) {
    std::transform(context.in<T>(0), context.in<T>(0) + output.shape.element_count(),
                   context.out<T>(), [&](T x) { return static_cast<T>(function(x)); });
  };
  if (output.dtype == DType::boolean) map(uint8_t{}, [](uint8_t x) { return x == 0; });
  visit_among<Float16, float, double>(output.dtype, [&](auto type) {
    map(type, [&](auto x) { return real_value(*this, static_cast<double>(x)); });
  });
  visit_among<int8_t, int16_t, int32_t, int64_t>(output.dtype, [&](auto type) {
    map(type, [&](int64_t x) { return unary_integer_value(kind, x); });
  });
  return {};
}

void Unary::bound(const BoundContext& context) const {
  const DType dtype = context.output().dtype;
  for (int64_t at = 0; at < context.output().shape.element_count(); ++at) {
    const double x = float_at(dtype, context.input_data[0], at);
    const double y = float_at(dtype, context.output_data[0], at);
    set_float_bound(context, at, unary_bound(*this, x, context.input_error(0, at), y));
  }
}

}  // namespace ferrule::ops

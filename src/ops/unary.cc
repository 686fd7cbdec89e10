#include "ops/unary.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "ops/error_budget.h"
#include "ops/numeric_types.h"
#include "ops/requantize.h"

namespace ferrule::ops {
namespace {

double real_value(const Unary& unary, double x) {
  switch (unary.kind) {
    case UnaryKind::abs:
      return std::abs(x);
    case UnaryKind::hard_swish:
      return x * Range<double>{0, 6}.clamp(x + 3) / 6;
    case UnaryKind::leaky_relu:
      return x > 0 ? x : x * unary.alpha;
    case UnaryKind::logistic:
      return 1 / (1 + std::exp(-x));
    case UnaryKind::relu:
      return x < 0 ? 0 : x;
    case UnaryKind::relu6:
      return Range<double>{0, 6}.clamp(x);
    case UnaryKind::sqrt:
      return std::sqrt(x);
    case UnaryKind::tanh:
      break;
  }
  return std::tanh(x);
}

/// The bound on `y`, the result at `x`. An input error grows by at most the steepest slope.
float bound_value(const Unary& unary, double x, double x_error, double y) {
  // Formulas such as 2 * logistic(2x) - 1 are accurate relative to 1, not to a small result.
  constexpr double kSigmoidFloor = 2 * kUnitRoundoff;
  switch (unary.kind) {
    case UnaryKind::abs:
    case UnaryKind::relu:
    case UnaryKind::relu6:
      return static_cast<float>(x_error);
    case UnaryKind::hard_swish: {
      // The gate, x / 6 + 1 / 2, cancels near -3, so its error is relative to 1.
      const double gate_error = kRoundingError * std::min(std::abs(x), 3.0);
      return rounded_bound(y, 1.5 * x_error + gate_error, 2 * kRoundingError);
    }
    case UnaryKind::leaky_relu:
      return rounded_bound(y, std::max(1.0F, std::abs(unary.alpha)) * x_error, kRoundingError);
    case UnaryKind::logistic:
      return rounded_bound(y, x_error / 4 + kSigmoidFloor, kPolynomialError);
    case UnaryKind::sqrt: {
      const double rise = std::sqrt(x + x_error) - std::sqrt(x);
      const double fall = std::sqrt(x) - std::sqrt(std::max(x - x_error, 0.0));
      return rounded_bound(y, std::max(rise, fall), 2 * kRoundingError);
    }
    case UnaryKind::tanh:
      break;
  }
  return rounded_bound(y, x_error + kSigmoidFloor, kPolynomialError);
}

/// x * gate(x) in LiteRT's 16-bit arithmetic, on inputs widened by 7 bits.
class QuantizedHardSwish {
 public:
  QuantizedHardSwish(float input_scale, float output_scale)
      : to_gate_(input_scale / 128 / (3.0F / 32768)),
        to_output_(input_scale / 128 / output_scale) {}

  int32_t operator()(int32_t steps) const {
    const auto x = static_cast<int16_t>(steps * 128);
    const int32_t gated = gate(x) * to_output_.scale_by_mantissa(x) / 32768;
    return to_output_.shift > 0 ? saturating_shift_left(gated, to_output_.shift)
                                : rounding_shift_right(gated, -to_output_.shift);
  }

 private:
  /// A FixedMultiplier with its mantissa rounded to 15 bits.
  struct ShortMultiplier {
    int32_t mantissa;
    int shift;

    explicit ShortMultiplier(float scale) {
      const auto wide = FixedMultiplier::from(scale);
      mantissa = std::min(rounding_shift_right(wide.mantissa, 16), 32767);
      shift = wide.shift;
    }
    int16_t scale_by_mantissa(int16_t x) const {
      return static_cast<int16_t>((x * mantissa + (1 << 14)) >> 15);
    }
  };

  /// In [0, 2^15). Saturation of x / 3 as a 16-bit fraction is what clamps it.
  int32_t gate(int16_t x) const {
    const int shift = to_gate_.shift;
    const int32_t third =
        shift > 0 ? saturating_shift_left(
                        to_gate_.scale_by_mantissa(saturating_shift_left(x, shift - 1)), 1)
                  : rounding_shift_right(to_gate_.scale_by_mantissa(x), -shift);
    return (third + 32768) >> 1;
  }

  ShortMultiplier to_gate_;
  ShortMultiplier to_output_;
};

/// `function` goes from the input's steps to the output's.
template <typename T, typename Function>
void map_steps(const EvalContext& context, Activation activation, const Function& function) {
  const int32_t zero_point = context.input(0).quantization.zero_point();
  const QuantizedOutput output(context.output(), activation);
  for (int64_t at = 0; at < context.output().shape.element_count(); ++at) {
    context.out<T>()[at] = output.store<T>(function(context.in<T>(0)[at] - zero_point));
  }
}

template <typename T>
Status evaluate_quantized(const Unary& unary, const EvalContext& context) {
  const float input_scale = context.input(0).quantization.scale();
  const float output_scale = context.output().quantization.scale();
  const FixedMultiplier ratio = float32_ratio(context.input(0), context.output());
  const auto map = [&](const auto& function, Activation activation = Activation::none) {
    map_steps<T>(context, activation, function);
    return Status{};
  };
  const auto rescale = [&](int32_t x) { return ratio.apply(x); };
  const auto real = [&](int32_t x) { return input_scale * static_cast<float>(x); };
  const auto nearest = [&](float y) {
    return saturate<int32_t>(std::round(y * (1 / output_scale)));
  };
  switch (unary.kind) {
    case UnaryKind::abs:
      return map([&](int32_t x) { return rescale(std::abs(x)); });
    case UnaryKind::hard_swish:
      return map(QuantizedHardSwish(input_scale, output_scale));
    case UnaryKind::leaky_relu: {
      const auto slope = FixedMultiplier::from(input_scale * std::abs(unary.alpha) / output_scale);
      const int64_t sign = unary.alpha < 0 ? -1 : 1;
      return map([&](int32_t x) { return x >= 0 ? rescale(x) : sign * slope.apply(x); });
    }
    case UnaryKind::logistic:
      return map([&](int32_t x) { return nearest(1 / (1 + std::exp(-real(x)))); });
    case UnaryKind::relu:
      return map(rescale, Activation::relu);
    case UnaryKind::relu6:
      return map(rescale, Activation::relu6);
    case UnaryKind::sqrt: {
      Status status;
      map_steps<T>(context, Activation::none, [&](int32_t x) {
        if (x < 0) status = {"a quantized square root has a negative input", x};
        return saturate<int32_t>(std::sqrt(real(x)) / output_scale);  // LiteRT truncates here.
      });
      return status;
    }
    case UnaryKind::tanh:
      break;
  }
  return map([&](int32_t x) { return nearest(std::tanh(real(x))); });
}

}  // namespace

void Unary::infer(InferContext& context) const {
  context.expect_operands(1);
  if (kind == UnaryKind::abs) {
    expect_one_type(context, 1, {DType::float32, DType::int8, DType::uint8, DType::int32});
  } else {
    expect_one_type(context, 1, {DType::float32, DType::int8, DType::uint8});
  }
  expect_8_bit_scales(context, 1);
  if (!std::isfinite(alpha)) {
    fail(ErrorCode::invalid_model, "its alpha is {} and must be finite", alpha);
  }
  context.output_shapes[0] = context.input(0).shape;
}

Status Unary::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& output = context.output();
  if (output.dtype == DType::int8) return evaluate_quantized<int8_t>(*this, context);
  if (output.dtype == DType::uint8) return evaluate_quantized<uint8_t>(*this, context);
  for (int64_t at = 0; at < output.shape.element_count(); ++at) {
    if (output.dtype == DType::int32) {  // Only abs. That of the lowest int32 wraps to itself.
      context.out<int32_t>()[at] = static_cast<int32_t>(std::abs(context.integer(0, at)));
    } else {
      context.out<float>()[at] = static_cast<float>(real_value(*this, context.in<float>(0)[at]));
    }
  }
  return {};
}

void Unary::bound(const BoundContext& context) const {
  for (int64_t at = 0; at < context.output().shape.element_count(); ++at) {
    context.output_errors[0][at] = bound_value(
        *this, context.in<float>(0)[at], context.input_error(0, at), context.out<float>()[at]);
  }
}

}  // namespace ferrule::ops

#include "ops/elementwise/unary_quantized.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/core/numeric_types.h"
#include "ops/quantization/int16_table.h"
#include "ops/quantization/integer_types.h"
#include "ops/quantization/inverse_sqrt.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {
namespace {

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

/// logistic and tanh from int16 to Q0.15. Both interpolate one table, since
/// tanh(x) = 2 * logistic(2x) - 1.
class WideSigmoid {
 public:
  WideSigmoid(float input_scale, bool is_tanh) : is_tanh_(is_tanh) {
    // The input goes to steps of 1 / (3 * 4096), so that 512 of them make one piece of the table.
    const std::optional<int> exponent = binary_exponent(input_scale);
    const bool is_nominal = exponent == -12 || (is_tanh && exponent == -11);
    double multiplier = 3 * 4096 * (is_nominal ? std::ldexp(1.0, *exponent) : input_scale);
    for (; multiplier <= 32767.0 / 2 && shift_ <= 30; ++shift_) multiplier *= 2;
    multiplier_ = saturate<int32_t>(multiplier);
  }

  int32_t operator()(int32_t steps) const {
    const int64_t x = (steps * multiplier_ + (int64_t{1} << shift_) / 2) >> shift_;
    const int bits = is_tanh_ ? 8 : 9;
    const auto piece = static_cast<size_t>(std::min<int64_t>(std::abs(x) >> bits, kPieces));
    // The logistic of the magnitude, with 16 + bits fraction bits.
    int32_t upper = (is_tanh_ ? 0xFFFF : 0xFFFE) << bits;
    if (piece < kPieces) {
      const auto offset = static_cast<int32_t>(std::abs(x) % (1 << bits));
      upper = (knots_[piece] << bits) + offset * (knots_[piece + 1] - knots_[piece]);
    }
    if (!is_tanh_) return x >= 0 ? (upper + 512) >> 10 : ((1 << 25) - upper + 511) >> 10;
    const int32_t magnitude = rounding_shift_right(upper - (1 << 23), 8);
    return x >= 0 ? magnitude : -magnitude;
  }

 private:
  static constexpr size_t kPieces = 255;
  using Knots = std::array<int32_t, kPieces + 1>;

  /// logistic(i / 24) in Q0.16, raised by half of what a straight piece misses in its middle.
  static const Knots& shared_knots() {
    static const Knots knots = [] {
      const auto at = [](double i) { return 65536 / (1 + std::exp(-i / 24)); };
      Knots result{};
      for (size_t piece = 0; piece < kPieces; ++piece) {
        const auto i = static_cast<double>(piece);
        const double missed = at(i + 0.5) - (at(i) + at(i + 1)) / 2;
        result[piece] = saturate<int32_t>(std::round(at(i) + missed / 2));
      }
      result[kPieces] = 0xFFFF;
      return result;
    }();
    return knots;
  }

  const Knots& knots_ = shared_knots();
  bool is_tanh_;
  int64_t multiplier_ = 0;
  int shift_ = 0;
};

/// The functions that are tabulated, in float32 and in the order that decides the tables' bits.
float tabulated_value(UnaryKind kind, float x, const TensorInfo& output) {
  const auto real_of = [&](int32_t stored) {
    return static_cast<float>(stored - output.quantization.zero_point()) *
           output.quantization.scale();
  };
  switch (kind) {
    case UnaryKind::elu:
      return x < 0 ? std::expm1(x) : x;
    case UnaryKind::exp:
      return std::exp(x);
    case UnaryKind::gelu:
      return 0.5F * x * std::erfc(x * (-std::numbers::sqrt2_v<float> / 2));
    case UnaryKind::gelu_tanh: {
      constexpr auto kSlope = static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
      return 0.5F * x * (1 + std::tanh(kSlope * (x + 0.044715F * x * x * x)));
    }
    case UnaryKind::log:
      return x > 0 ? std::log(x) : real_of(output.dtype == DType::int16 ? -32768 : -128);
    case UnaryKind::logistic:
      return 1 / (1 + std::exp(-x));
    case UnaryKind::rsqrt:  // Only for int16.
      return x > 0 ? 1 / std::sqrt(x) : real_of(32767);
    case UnaryKind::tanh:
      return std::tanh(x);
    default:
      assert(false && "infer() has accepted a quantized type for a kind that has no table");
      return std::numeric_limits<float>::quiet_NaN();
  }
}

/// `function` takes the input's stored value less its zero point, and gives the output's.
template <typename Function>
void map_steps(const EvalContext& context, const Function& function,
               Activation activation = Activation::none) {
  const int32_t zero_point = context.input(0).quantization.zero_point();
  const QuantizedOutput output(context.output(), activation);
  const int64_t count = context.output().shape.element_count();
  visit_among<int8_t, uint8_t, int16_t>(context.output().dtype, [&]<typename T>(T) {
    std::transform(context.in<T>(0), context.in<T>(0) + count, context.out<T>(),
                   [&](T stored) { return output.store<T>(function(stored - zero_point)); });
  });
}

void map_tabulated(UnaryKind kind, const EvalContext& context) {
  const float input_scale = context.input(0).quantization.scale();
  const float output_scale = context.output().quantization.scale();
  const auto function = [&](float x) { return tabulated_value(kind, x, context.output()); };
  if (context.output().dtype != DType::int16) {
    map_steps(context, [&](int32_t x) {
      const float y = function(input_scale * static_cast<float>(x));
      return saturate<int32_t>(std::round(y * (1 / output_scale)));
    });
  } else if (kind == UnaryKind::logistic || kind == UnaryKind::tanh) {
    map_steps(context, WideSigmoid(input_scale, kind == UnaryKind::tanh));
  } else {
    const Int16Table table(input_scale, 0, output_scale, function);
    map_steps(context, [&](int32_t x) { return table(static_cast<int16_t>(x)); });
  }
}

Status map_root(UnaryKind kind, const EvalContext& context) {
  int32_t lowest = 0;
  visit_among<int8_t, uint8_t, int16_t>(context.output().dtype, [&]<typename T>(T) {
    const int32_t zero_point = context.input(0).quantization.zero_point();
    for (int64_t at = 0; at < context.output().shape.element_count(); ++at) {
      lowest = std::min(lowest, context.in<T>(0)[at] - zero_point);
    }
  });
  if (lowest < 0) return {"a quantized square root has a negative input", lowest};

  const float input_scale = context.input(0).quantization.scale();
  const float output_scale = context.output().quantization.scale();
  if (kind == UnaryKind::sqrt) {
    map_steps(context, [&](int32_t x) {  // LiteRT truncates here.
      return saturate<int32_t>(std::sqrt(input_scale * static_cast<float>(x)) / output_scale);
    });
  } else if (context.output().dtype == DType::int16) {
    map_tabulated(kind, context);
  } else {
    constexpr int kFractionBits = 20;
    auto to_output = FixedMultiplier::from(1.0 / (std::sqrt(input_scale) * output_scale));
    to_output.shift -= kFractionBits;
    map_steps(context, [&](int32_t x) {
      if (x == 0) return std::numeric_limits<int32_t>::max();
      FixedMultiplier root = fixed_inverse_sqrt(x);
      root.shift += kFractionBits;
      return to_output.apply(root.apply(1));
    });
  }
  return {};
}

}  // namespace

Status evaluate_quantized(const Unary& unary, const EvalContext& context) noexcept {
  const float input_scale = context.input(0).quantization.scale();
  const float output_scale = context.output().quantization.scale();
  const FixedMultiplier ratio = float32_ratio(context.input(0), context.output());
  const auto rescale = [&](int32_t x) { return ratio.apply(x); };
  switch (unary.kind) {
    case UnaryKind::abs:
      map_steps(context, [&](int32_t x) { return rescale(std::abs(x)); });
      break;
    case UnaryKind::hard_swish:
      map_steps(context, QuantizedHardSwish(input_scale, output_scale));
      break;
    case UnaryKind::leaky_relu: {
      const auto slope = FixedMultiplier::from(input_scale * std::abs(unary.alpha) / output_scale);
      const int64_t sign = unary.alpha < 0 ? -1 : 1;
      map_steps(context, [&](int32_t x) { return x >= 0 ? rescale(x) : sign * slope.apply(x); });
      break;
    }
    case UnaryKind::relu:
      map_steps(context, rescale, Activation::relu);
      break;
    case UnaryKind::relu6:
      map_steps(context, rescale, Activation::relu6);
      break;
    case UnaryKind::relu_0_to_1: {
      const auto one = saturate<int32_t>(std::round(1 / output_scale));
      map_steps(context, [&](int32_t x) { return std::clamp(rescale(x), 0, one); });
      break;
    }
    case UnaryKind::relu_n1_to_1:
      map_steps(context, rescale, Activation::relu_n1_to_1);
      break;
    case UnaryKind::rsqrt:
    case UnaryKind::sqrt:
      return map_root(unary.kind, context);
    default:
      map_tabulated(unary.kind, context);
  }
  return {};
}

}  // namespace ferrule::ops

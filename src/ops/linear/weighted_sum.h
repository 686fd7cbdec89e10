// What convolutions and matrix products share: each output is a bias plus a sum of products of
// input 0 and input 1, then an activation.
//
// An op type writes its loops once, as `walk(sum_for)`. For each output channel it gets a sum from
// `sum_for(channel)`; for each output of that channel it calls `sum.add(input_at, weight_at,
// length)` on the contiguous runs of terms, then `sum.finish(output_at)`. The kinds of sum here
// turn those loops into the float, quantized and dynamic-range results, and the error bounds.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "ops/core/context.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"
#include "ops/quantization/dynamic_range.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {

struct WeightedTypes {
  DType input;
  DType weights;
  DType output;

  friend bool operator==(const WeightedTypes&, const WeightedTypes&) = default;
};

/// Old converters gave the signed weights of a dynamic-range operator the type uint8.
inline constexpr WeightedTypes kOldDynamicRange{DType::float32, DType::uint8, DType::float32};

/// Operands without scales, from which the zero points have already been subtracted. Their sums are
/// stored without rescaling.
inline constexpr WeightedTypes kPlainIntegers{DType::int16, DType::int16, DType::int32};

/// Throws unless the types and quantization of the input, the weights, the bias and the output go
/// together. The weights have a valid shape, with the output channels along `channel_axis`.
///
/// Every op type takes float32, int8 or uint8 throughout, and int8 weights on float32 or int16.
/// Weights on float32, and those with a scale for each channel, have no zero point unless they
/// `may_be_shifted`. On integers, all channels then share one.
void check_weighted_operands(const Operands& operands, int channel_axis, size_t bias_input,
                             std::initializer_list<WeightedTypes> more_types = {},
                             bool may_be_shifted = false);

/// Whether a float input meets integer weights, and is quantized on the fly.
inline bool is_dynamic_range(const Operands& operands) noexcept {
  return operands.input(0).dtype == DType::float32 && operands.input(1).dtype != DType::float32;
}

inline DynamicRange whole_tensor_range(const Operands& operands,
                                       bool floors_bias = false) noexcept {
  return {.range = InputRange::whole_tensor,
          .row_length = operands.input(0).shape.element_count(),
          .floors_bias = floors_bias};
}

/// Throws if int8 weights have a zero point other than 0, which LiteRT would ignore.
void expect_symmetric_weights(const TensorInfo& weights);

/// input scale * weight scale / output scale. LiteRT takes the product in float32 for some
/// operators and in float64 for others.
double float32_product_scale(const Operands& operands) noexcept;
double float64_product_scale(const Operands& operands, int64_t channel) noexcept;
/// The same ratio with every operation in float32, for Rounding::float32.
double float32_scale(const Operands& operands, int64_t channel) noexcept;
/// Whichever of the three scales above a convolution uses for its types and `rounding`.
double convolution_scale(const Operands& operands, int64_t channel, Rounding rounding) noexcept;

/// outputs * terms, or the largest int64 if that overflows.
int64_t count_macs(const Operands& operands, int64_t terms) noexcept;

/// The sum of `term(i)` over [0, length). Independent blocks of a fixed size let the compiler
/// vectorize it, and the processor overlap the additions.
template <typename Term>
auto sum_of(int64_t length, const Term& term) noexcept {
  constexpr int64_t kBlock = 16;
  using Total = decltype(term(0));
  Total total = 0;
  int64_t i = 0;
  for (; i + kBlock <= length; i += kBlock) {
    Total block = 0;
    for (int64_t j = 0; j < kBlock; ++j) block += term(i + j);
    total += block;
  }
  for (; i < length; ++i) total += term(i);
  return total;
}

template <typename T>
T bias_of(const EvalContext& context, size_t bias_input, int64_t channel) noexcept {
  return context.has_input(bias_input) ? context.in<T>(bias_input)[channel] : T{};
}

class FloatSum {
 public:
  FloatSum(const EvalContext& context, float bias, Activation activation) noexcept
      : input_(context.in<float>(0)),
        weights_(context.in<float>(1)),
        output_(context.out<float>()),
        range_(activation_range(activation)),
        bias_(bias) {}

  void add(int64_t input_at, int64_t weight_at, int64_t length) noexcept {
    const float* x = input_ + input_at;
    const float* w = weights_ + weight_at;
    total_ += sum_of(length, [=](int64_t i) { return double{x[i]} * w[i]; });
  }
  void finish(int64_t output_at) noexcept {
    output_[output_at] = range_.clamp(static_cast<float>(std::exchange(total_, 0) + bias_));
  }

 private:
  const float* input_;
  const float* weights_;
  float* output_;
  Range<float> range_;
  double bias_;
  double total_ = 0;
};

/// mantissa * 2^-bits, for the wide sums of int16 values. It keeps 15 bits of the scale, which
/// leaves 48 for the sum.
struct WideMultiplier {
  int64_t mantissa = 0;
  int bits = 0;

  explicit WideMultiplier(double scale) noexcept;
  double value() const noexcept { return std::ldexp(static_cast<double>(mantissa), -bits); }
};

/// How the integer sums of one channel become elements of the output.
class SumStore {
 public:
  /// A sum wraps at 32 bits unless it is `wide`. An int32 output takes it as it is.
  SumStore(const EvalContext& context, int64_t bias, Activation activation, double scale,
           Rounding rounding, bool wide) noexcept;

  void store(int64_t output_at, uint64_t products) const noexcept;

 private:
  int32_t rescale_wide(int64_t sum) const noexcept;

  std::byte* output_;
  DType dtype_;
  uint64_t bias_;
  double scale_;
  Rounding rounding_;
  bool wide_;
  Rescaler rescaler_;
  WideMultiplier multiplier_;
  QuantizedOutput quantized_;
};

/// The sum for quantized operands. The accumulator wraps, so the order of the terms cannot matter.
template <typename Input, typename Weight>
class QuantizedSum {
 public:
  QuantizedSum(const EvalContext& context, const SumStore& store) noexcept
      : input_(context.in<Input>(0)),
        weights_(context.in<Weight>(1)),
        input_zero_(static_cast<int16_t>(context.input(0).quantization.zero_point())),
        weight_zero_(static_cast<int16_t>(context.input(1).quantization.zero_point())),
        store_(store) {}

  void add(int64_t input_at, int64_t weight_at, int64_t length) noexcept {
    total_ += sum_of(length, [&](int64_t i) {
      // An int16 operand has no zero point, so each difference fits.
      const auto x = static_cast<int16_t>(input_[input_at + i] - input_zero_);
      const auto w = static_cast<int16_t>(weights_[weight_at + i] - weight_zero_);
      return static_cast<Total>(x * w);
    });
  }
  void finish(int64_t output_at) noexcept { store_.store(output_at, std::exchange(total_, 0)); }

 private:
  using Total = std::conditional_t<sizeof(Input) == 1, uint32_t, uint64_t>;

  const Input* input_;
  const Weight* weights_;
  int16_t input_zero_;
  int16_t weight_zero_;
  SumStore store_;
  Total total_ = 0;
};

/// Input 0 of a dynamic-range operator, quantized into its scratch.
struct QuantizedRows {
  DynamicRange rule;
  /// One per row.
  const float* scales;
  /// The stored values less their row's zero point.
  const int16_t* steps;
};

/// The scratch that quantize_rows() needs; 0 unless the operator is dynamic-range.
size_t dynamic_range_scratch(const Operands& operands, const DynamicRange& rule) noexcept;
QuantizedRows quantize_rows(const EvalContext& context, const DynamicRange& rule) noexcept;

/// The sum for a dynamic-range operator. All its terms must lie in one quantized row.
class DynamicRangeSum {
 public:
  DynamicRangeSum(const EvalContext& context, const QuantizedRows& rows, size_t bias_input,
                  int64_t channel, Activation activation) noexcept;

  void add(int64_t input_at, int64_t weight_at, int64_t length) noexcept {
    const int16_t* x = rows_.steps + input_at;
    const int8_t* w = weights_ + weight_at;
    total_ += sum_of(length, [=, zero = weight_zero_](int64_t i) {
      return static_cast<uint32_t>(x[i] * static_cast<int16_t>(w[i] - zero));
    });
    last_input_at_ = input_at;
  }
  void finish(int64_t output_at) noexcept;

 private:
  static constexpr int64_t kNoTerms = -1;

  QuantizedRows rows_;
  const int8_t* weights_;
  float* output_;
  Range<float> range_;
  int32_t weight_zero_;
  float weight_scale_;
  float bias_;
  uint32_t total_ = 0;
  int64_t last_input_at_ = kNoTerms;
};

/// The error bound of a FloatSum. It ignores the activation: clamping cannot enlarge an error.
class ErrorSum {
 public:
  ErrorSum(const BoundContext& context, size_t bias_input, int64_t channel, int64_t terms) noexcept
      : context_(context),
        bias_(std::abs(bias_of<float>(context, bias_input, channel))),
        bias_error_(context.has_input(bias_input) ? context.input_error(bias_input, channel) : 0),
        relative_error_(context.sum_error(terms)),
        underflow_(static_cast<double>(terms) * kUnderflowError) {}

  void add(int64_t input_at, int64_t weight_at, int64_t length) noexcept {
    const float* x = context_.in<float>(0) + input_at;
    const float* w = context_.in<float>(1) + weight_at;
    const float* x_errors = context_.input_errors[0];
    const float* w_errors = context_.input_errors[1];
    magnitude_ += dot_magnitudes(x, w, length);
    if (x_errors != nullptr) inherited_ += dot_magnitudes(x_errors + input_at, w, length);
    if (w_errors != nullptr) inherited_ += dot_magnitudes(x, w_errors + weight_at, length);
    if (x_errors != nullptr && w_errors != nullptr) {
      inherited_ += dot_magnitudes(x_errors + input_at, w_errors + weight_at, length);
    }
  }
  void finish(int64_t output_at) noexcept {
    const double magnitude = std::exchange(magnitude_, 0) + bias_;
    const double inherited = std::exchange(inherited_, 0) + bias_error_ + underflow_;
    context_.output_errors[0][output_at] = rounded_bound(magnitude, inherited, relative_error_);
  }

 private:
  static double dot_magnitudes(const float* a, const float* b, int64_t length) noexcept {
    return sum_of(length, [=](int64_t i) { return std::abs(double{a[i]} * b[i]); });
  }

  const BoundContext& context_;
  double bias_;
  double bias_error_;
  double relative_error_;
  double underflow_;
  double magnitude_ = 0;
  double inherited_ = 0;
};

/// How far apart the quantized forms of an element of input 0 and of its reference can be.
double dynamic_range_drift(const BoundContext& context) noexcept;

/// The error bound of a DynamicRangeSum. The integer sums are exact, so the error comes from the
/// last few float operations, and from an inexact input being quantized to other steps.
class DynamicRangeErrorSum {
 public:
  DynamicRangeErrorSum(const BoundContext& context, size_t bias_input, int64_t channel,
                       double drift) noexcept
      : context_(context), bias_input_(bias_input), channel_(channel), drift_(drift) {}

  void add(int64_t input_at, int64_t weight_at, int64_t length) noexcept;
  void finish(int64_t output_at) noexcept;

 private:
  const BoundContext& context_;
  size_t bias_input_;
  int64_t channel_;
  double drift_;
  /// Both are in quantization steps of the weights.
  double magnitude_ = 0;
  double weight_total_ = 0;
};

template <typename Input, typename Weight, typename T, typename Walk>
void evaluate_quantized_sums(const T& op, const EvalContext& context, size_t bias_input,
                             Activation activation, const Walk& walk) noexcept {
  const bool wide = sizeof(Input) > 1 && op.wide_sums;
  walk([&](int64_t channel) {
    const int64_t bias = context.has_input(bias_input) ? context.integer(bias_input, channel) : 0;
    const double scale = op.accumulator_scale(context, channel);
    return QuantizedSum<Input, Weight>(context,
                                       {context, bias, activation, scale, op.rounding, wide});
  });
}

/// The evaluate() of an op type with these sums. `op` has `rounding`, `wide_sums`,
/// accumulator_scale() and dynamic_range().
template <typename T, typename Walk>
Status evaluate_sums(const T& op, const EvalContext& context, size_t bias_input,
                     Activation activation, const Walk& walk) noexcept {
  if (context.output().shape.element_count() == 0) return {};
  const DType input = context.input(0).dtype;
  if (is_dynamic_range(context)) {
    const QuantizedRows rows = quantize_rows(context, op.dynamic_range(context));
    walk([&](int64_t channel) {
      return DynamicRangeSum(context, rows, bias_input, channel, activation);
    });
  } else if (input == DType::float32) {
    walk([&](int64_t channel) {
      return FloatSum(context, bias_of<float>(context, bias_input, channel), activation);
    });
  } else if (input == DType::int8) {
    evaluate_quantized_sums<int8_t, int8_t>(op, context, bias_input, activation, walk);
  } else if (input == DType::uint8) {
    evaluate_quantized_sums<uint8_t, uint8_t>(op, context, bias_input, activation, walk);
  } else if (context.input(1).dtype == DType::int8) {
    evaluate_quantized_sums<int16_t, int8_t>(op, context, bias_input, activation, walk);
  } else {
    evaluate_quantized_sums<int16_t, int16_t>(op, context, bias_input, activation, walk);
  }
  return {};
}

/// The bound() that goes with evaluate_sums(). No sum has more than `terms` products.
template <typename Walk>
void bound_sums(const BoundContext& context, size_t bias_input, int64_t terms, const Walk& walk) {
  if (context.output().shape.element_count() == 0) return;
  if (is_dynamic_range(context)) {
    const double drift = dynamic_range_drift(context);
    walk(
        [&](int64_t channel) { return DynamicRangeErrorSum(context, bias_input, channel, drift); });
  } else {
    walk([&](int64_t channel) { return ErrorSum(context, bias_input, channel, terms); });
  }
}

}  // namespace ferrule::ops

// What convolutions and matrix products share: each output is a bias plus a sum of products of
// input 0 and input 1, then an activation.
//
// A family writes its loops once, as `walk(sum_for)`. For each output channel it gets a sum from
// `sum_for(channel)`; for each output of that channel it calls `sum.add(input_at, weight_at,
// length)` on the contiguous runs of terms, then `sum.finish(output_at)`. The three kinds of sum
// here turn those loops into the float result, the quantized result and the error bound.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "ops/context.h"
#include "ops/error_budget.h"
#include "ops/numeric_types.h"
#include "ops/requantize.h"

namespace ferrule::ops {

/// Throws unless the types and quantization of the input, the weights, the bias and the output go
/// together. The weights have a valid shape, with the output channels along `channel_axis`.
void check_weighted_operands(const Operands& operands, int channel_axis, size_t bias_input);

/// Throws if int8 weights have a zero point other than 0, which LiteRT would ignore.
void expect_symmetric_weights(const TensorInfo& weights);

/// input scale * weight scale / output scale. LiteRT takes the product in float32 for some
/// operators and in float64 for others.
double float32_product_scale(const Operands& operands) noexcept;
double float64_product_scale(const Operands& operands, int64_t channel) noexcept;
/// The choice that all the convolutions make.
double convolution_scale(const Operands& operands, int64_t channel) noexcept;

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

/// The accumulator has 32 bits and wraps, so the order of the terms cannot matter.
template <typename T>
class QuantizedSum {
 public:
  QuantizedSum(const EvalContext& context, int32_t bias, Activation activation,
               const Rescaler& rescaler) noexcept
      : input_(context.in<T>(0)),
        weights_(context.in<T>(1)),
        output_(context.out<T>()),
        input_zero_(static_cast<int16_t>(context.input(0).quantization.zero_point())),
        weight_zero_(static_cast<int16_t>(context.input(1).quantization.zero_point())),
        rescaler_(rescaler),
        quantized_(context.output(), activation),
        bias_(static_cast<uint32_t>(bias)) {}

  void add(int64_t input_at, int64_t weight_at, int64_t length) noexcept {
    total_ += sum_of(length, [&](int64_t i) {
      const auto x = static_cast<int16_t>(input_[input_at + i] - input_zero_);
      const auto w = static_cast<int16_t>(weights_[weight_at + i] - weight_zero_);
      return static_cast<uint32_t>(x * w);
    });
  }
  void finish(int64_t output_at) noexcept {
    const auto accumulator = static_cast<int32_t>(std::exchange(total_, 0) + bias_);
    output_[output_at] = quantized_.store<T>(rescaler_.apply(accumulator));
  }

 private:
  const T* input_;
  const T* weights_;
  T* output_;
  int16_t input_zero_;
  int16_t weight_zero_;
  Rescaler rescaler_;
  QuantizedOutput quantized_;
  uint32_t bias_;
  uint32_t total_ = 0;
};

/// An activation only clamps, which cannot enlarge an error, so it plays no part here.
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

/// `family` has a `rounding` and an accumulator_scale().
template <typename Family, typename Walk>
Status evaluate_sums(const Family& family, const EvalContext& context, size_t bias_input,
                     Activation activation, const Walk& walk) noexcept {
  if (context.output().shape.element_count() == 0) return {};
  if (context.output().dtype == DType::float32) {
    walk([&](int64_t channel) {
      return FloatSum(context, bias_of<float>(context, bias_input, channel), activation);
    });
  }
  visit_among<int8_t, uint8_t>(context.output().dtype, [&]<typename T>(T) {
    walk([&](int64_t channel) {
      return QuantizedSum<T>(context, bias_of<int32_t>(context, bias_input, channel), activation,
                             Rescaler(family.accumulator_scale(context, channel), family.rounding));
    });
  });
  return {};
}

/// No sum has more than `terms` products.
template <typename Walk>
void bound_sums(const BoundContext& context, size_t bias_input, int64_t terms, const Walk& walk) {
  if (context.output().shape.element_count() == 0) return;
  walk([&](int64_t channel) { return ErrorSum(context, bias_input, channel, terms); });
}

}  // namespace ferrule::ops

#include "ops/linear/weighted_sum.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <span>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace ferrule::ops {
namespace {

constexpr std::array<WeightedTypes, 5> kCommonTypes = {{
    {DType::float32, DType::float32, DType::float32},
    {DType::float32, DType::int8, DType::float32},
    {DType::int8, DType::int8, DType::int8},
    {DType::uint8, DType::uint8, DType::uint8},
    {DType::int16, DType::int8, DType::int16},
}};

void expect_no_zero_point(const TensorInfo& info, std::string_view role) {
  for (const int32_t zero_point : info.quantization.zero_points) {
    if (zero_point != 0) {
      fail(ErrorCode::unsupported, "its {} {} have a zero point of {}; quantize them symmetrically",
           to_string(info.dtype), role, zero_point);
    }
  }
}

void check_scales(const Operands& operands, int channel_axis, bool may_be_shifted) {
  const TensorInfo& input = operands.input(0);
  const TensorInfo& weights = operands.input(1);
  for (const TensorInfo* info : {&input, &weights, &operands.output()}) {
    if (info->is_quantized() == (info->dtype == DType::float32)) refuse_types(operands);
  }
  expect_no_channel_scales(operands, 1);
  const bool per_channel = weights.quantization.is_per_channel();
  if (per_channel && weights.dtype == DType::uint8 && !may_be_shifted) refuse_types(operands);
  if (per_channel && weights.quantization.axis != channel_axis) {
    fail(ErrorCode::invalid_model,
         "its weights have scales along axis {} and output channels along axis {}",
         weights.quantization.axis, channel_axis);
  }
  const std::vector<int32_t>& zeros = weights.quantization.zero_points;
  const bool allows_shifts =
      may_be_shifted && (is_dynamic_range(operands) ||
                         std::ranges::adjacent_find(zeros, std::not_equal_to()) == zeros.end());
  if (((per_channel || is_dynamic_range(operands)) && !allows_shifts) ||
      weights.dtype == DType::int16) {
    expect_no_zero_point(weights, "weights");
  }
  if (input.dtype == DType::int16) expect_no_zero_point(input, "inputs");
}

bool fits_bias(DType input, DType bias) {
  if (input == DType::float32) return bias == DType::float32;
  return bias == DType::int32 || (input == DType::int16 && bias == DType::int64);
}

/// The parts of a dynamic-range operator's scratch, in order: a float per row, an int16 per value,
/// and a byte per value of one row.
struct RowCounts {
  size_t length;
  size_t values;
  size_t rows;

  RowCounts(const Operands& operands, const DynamicRange& rule)
      : length(static_cast<size_t>(rule.row_length)),
        values(static_cast<size_t>(operands.input(0).shape.element_count())),
        rows(values == 0 ? 0 : values / length) {}
};

}  // namespace

void check_weighted_operands(const Operands& operands, int channel_axis, size_t bias_input,
                             std::initializer_list<WeightedTypes> more_types, bool may_be_shifted) {
  const TensorInfo& weights = operands.input(1);
  const WeightedTypes types{operands.input(0).dtype, weights.dtype, operands.output().dtype};
  if (std::ranges::count(kCommonTypes, types) + std::ranges::count(more_types, types) == 0) {
    refuse_types(operands);
  }
  if (types != kPlainIntegers) {
    check_scales(operands, channel_axis, may_be_shifted);
  } else if (operands.input(0).is_quantized() || weights.is_quantized()) {
    refuse_types(operands);
  }
  if (!operands.has_input(bias_input)) return;
  const TensorInfo& bias = operands.input(bias_input);
  if (!fits_bias(types.input, bias.dtype)) refuse_types(operands);
  if (bias.shape.element_count() != weights.shape[channel_axis]) {
    fail(ErrorCode::invalid_model, "a bias of shape {} does not fit its {} output channels",
         to_string(bias.shape), weights.shape[channel_axis]);
  }
}

void expect_symmetric_weights(const TensorInfo& weights) {
  if (weights.dtype == DType::int8) expect_no_zero_point(weights, "weights");
}

double float32_product_scale(const Operands& operands) noexcept {
  const float product =
      operands.input(0).quantization.scale() * operands.input(1).quantization.scale();
  return double{product} / operands.output().quantization.scale();
}

double float64_product_scale(const Operands& operands, int64_t channel) noexcept {
  return double{operands.input(0).quantization.scale()} *
         operands.input(1).quantization.scale(channel) / operands.output().quantization.scale();
}

double float32_scale(const Operands& operands, int64_t channel) noexcept {
  return operands.input(0).quantization.scale() * operands.input(1).quantization.scale(channel) /
         operands.output().quantization.scale();
}

double convolution_scale(const Operands& operands, int64_t channel, Rounding rounding) noexcept {
  if (rounding == Rounding::float32) return float32_scale(operands, channel);
  return operands.input(0).dtype == DType::uint8 ? float32_product_scale(operands)
                                                 : float64_product_scale(operands, channel);
}

int64_t count_macs(const Operands& operands, int64_t terms) noexcept {
  return checked_multiply(operands.output().shape.element_count(), terms)
      .value_or(std::numeric_limits<int64_t>::max());
}

WideMultiplier::WideMultiplier(double scale) noexcept {
  const auto fixed = FixedMultiplier::from(scale);
  mantissa = std::min<int64_t>((fixed.mantissa + int64_t{0x8000}) >> 16, 0x7FFF);
  bits = 15 - fixed.shift;
}

SumStore::SumStore(const EvalContext& context, int64_t bias, Activation activation, double scale,
                   Rounding rounding, bool wide) noexcept
    : output_(context.out<std::byte>()),
      dtype_(context.output().dtype),
      bias_(static_cast<uint64_t>(bias)),
      scale_(scale),
      rounding_(rounding),
      wide_(wide),
      rescaler_(scale, rounding),
      multiplier_(scale),
      quantized_(context.output(), activation) {}

int32_t SumStore::rescale_wide(int64_t sum) const noexcept {
  if (rounding_ == Rounding::float64) {
    return saturate<int32_t>(std::round(static_cast<double>(sum) * scale_));
  }
  // Ties go up.
  constexpr int64_t kLargestSum = int64_t{1} << 48;
  const auto [mantissa, bits] = multiplier_;
  const int64_t product = std::clamp(sum, -kLargestSum, kLargestSum) * mantissa;
  if (bits <= 0) return saturate<int32_t>(std::ldexp(static_cast<double>(product), -bits));
  return saturate<int32_t>(static_cast<double>((product + (int64_t{1} << (bits - 1))) >> bits));
}

void SumStore::store(int64_t output_at, uint64_t products) const noexcept {
  const auto sum = static_cast<int64_t>(products + bias_);
  if (dtype_ == DType::int32) {
    reinterpret_cast<int32_t*>(output_)[output_at] = static_cast<int32_t>(sum);
    return;
  }
  const int32_t steps = wide_ ? rescale_wide(sum) : rescaler_.apply(static_cast<int32_t>(sum));
  visit_among<int8_t, uint8_t, int16_t>(dtype_, [&]<typename T>(T) {
    reinterpret_cast<T*>(output_)[output_at] = quantized_.store<T>(steps);
  });
}

size_t dynamic_range_scratch(const Operands& operands, const DynamicRange& rule) noexcept {
  const RowCounts counts(operands, rule);
  if (!is_dynamic_range(operands) || counts.values == 0) return 0;
  return counts.rows * sizeof(float) + counts.values * sizeof(int16_t) + counts.length;
}

QuantizedRows quantize_rows(const EvalContext& context, const DynamicRange& rule) noexcept {
  const RowCounts counts(context, rule);
  auto* scales = reinterpret_cast<float*>(context.scratch);
  auto* steps = reinterpret_cast<int16_t*>(scales + counts.rows);
  auto* stored = reinterpret_cast<int8_t*>(steps + counts.values);
  for (size_t row = 0; row < counts.rows; ++row) {
    const size_t start = row * counts.length;
    const RowQuantization quantization =
        quantize_row({context.in<float>(0) + start, counts.length}, rule.range, stored);
    scales[row] = quantization.scale;
    for (size_t i = 0; i < counts.length; ++i) {
      steps[start + i] = static_cast<int16_t>(stored[i] - quantization.zero_point);
    }
  }
  return {rule, scales, steps};
}

DynamicRangeSum::DynamicRangeSum(const EvalContext& context, const QuantizedRows& rows,
                                 size_t bias_input, int64_t channel, Activation activation) noexcept
    : rows_(rows),
      weights_(context.in<int8_t>(1)),
      output_(context.out<float>()),
      range_(activation_range(activation)),
      weight_zero_(context.input(1).quantization.zero_point(channel)),
      weight_scale_(context.input(1).quantization.scale(channel)),
      bias_(bias_of<float>(context, bias_input, channel)) {}

void DynamicRangeSum::finish(int64_t output_at) noexcept {
  const int64_t input_at = std::exchange(last_input_at_, kNoTerms);
  const bool floors_bias = rows_.rule.floors_bias;
  float row_scale = floors_bias ? rows_.scales[0] : 0;
  if (input_at != kNoTerms) row_scale = rows_.scales[input_at / rows_.rule.row_length];
  if (floors_bias) total_ += static_cast<uint32_t>(bias_in_steps(bias_, weight_scale_ * row_scale));
  const auto sum = static_cast<float>(static_cast<int32_t>(std::exchange(total_, 0)));
  const float scaled =
      rows_.rule.scales_twice ? sum * weight_scale_ * row_scale : sum * (weight_scale_ * row_scale);
  output_[output_at] = range_.clamp(scaled + (floors_bias ? 0 : bias_));
}

double dynamic_range_drift(const BoundContext& context) noexcept {
  double error = 0;
  double peak = 0;
  for (int64_t at = 0; at < context.input(0).shape.element_count(); ++at) {
    error = larger(error, context.input_error(0, at));
    peak = larger<double>(peak, std::abs(context.in<float>(0)[at]));
  }
  // Each side is within half a step of its own value, and no step is above its peak / 127. The 126
  // covers the float32 arithmetic that finds the step.
  return error == 0 ? 0 : error + (peak + error) / 126;
}

void DynamicRangeErrorSum::add(int64_t input_at, int64_t weight_at, int64_t length) noexcept {
  const float* x = context_.in<float>(0) + input_at;
  const int8_t* w = context_.in<int8_t>(1) + weight_at;
  const double zero = context_.input(1).quantization.zero_point(channel_);
  magnitude_ += sum_of(length, [=](int64_t i) { return std::abs(x[i] * (w[i] - zero)); });
  weight_total_ += sum_of(length, [=](int64_t i) { return std::abs(w[i] - zero); });
}

void DynamicRangeErrorSum::finish(int64_t output_at) noexcept {
  const double scale = context_.input(1).quantization.scale(channel_);
  const double bias = std::abs(bias_of<float>(context_, bias_input_, channel_));
  const double bias_error =
      context_.has_input(bias_input_) ? context_.input_error(bias_input_, channel_) : 0;
  // Rounding to the nearest step at most doubles a value.
  const double magnitude = 2 * std::exchange(magnitude_, 0) * scale + bias;
  const double inherited = std::exchange(weight_total_, 0) * scale * drift_ + bias_error;
  // The conversion of the sum, two products and the addition of the bias.
  context_.output_errors[0][output_at] = rounded_bound(magnitude, inherited, 4 * kRoundingError);
}

}  // namespace ferrule::ops

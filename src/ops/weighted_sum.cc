#include "ops/weighted_sum.h"

#include <limits>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace ferrule::ops {

void check_weighted_operands(const Operands& operands, int channel_axis, size_t bias_input) {
  expect_one_type(operands, 2, {DType::float32, DType::int8, DType::uint8});
  const TensorInfo& weights = operands.input(1);
  const bool per_channel = weights.quantization.is_per_channel();
  expect_8_bit_scales(operands, per_channel ? 1 : 2);
  if (per_channel) {
    if (weights.dtype != DType::int8) refuse_types(operands);
    if (weights.quantization.axis != channel_axis) {
      fail(ErrorCode::invalid_model,
           "its weights have scales along axis {} and output channels along axis {}",
           weights.quantization.axis, channel_axis);
    }
    expect_symmetric_weights(weights);
  }
  if (!operands.has_input(bias_input)) return;
  const TensorInfo& bias = operands.input(bias_input);
  if (bias.dtype != (weights.is_quantized() ? DType::int32 : DType::float32)) {
    refuse_types(operands);
  }
  if (bias.shape.element_count() != weights.shape[channel_axis]) {
    fail(ErrorCode::invalid_model, "a bias of shape {} does not fit its {} output channels",
         to_string(bias.shape), weights.shape[channel_axis]);
  }
}

void expect_symmetric_weights(const TensorInfo& weights) {
  if (weights.dtype != DType::int8) return;
  for (const int32_t zero_point : weights.quantization.zero_points) {
    if (zero_point != 0) {
      fail(ErrorCode::unsupported,
           "its int8 weights have a zero point of {}; quantize them symmetrically", zero_point);
    }
  }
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

double convolution_scale(const Operands& operands, int64_t channel) noexcept {
  return operands.input(0).dtype == DType::uint8 ? float32_product_scale(operands)
                                                 : float64_product_scale(operands, channel);
}

int64_t count_macs(const Operands& operands, int64_t terms) noexcept {
  return checked_multiply(operands.output().shape.element_count(), terms)
      .value_or(std::numeric_limits<int64_t>::max());
}

}  // namespace ferrule::ops

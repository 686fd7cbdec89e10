#include "backends/cpu/core/scaling.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/node_operands.h"
#include "kernels/core/isa.h"
#include "ops/linear/matmul.h"
#include "ops/quantization/requantize.h"
#include "ops/spatial/conv.h"

namespace ferrule::cpu {
namespace {

using kernels::ScaleField;

/// Multipliers of at least this size have no right shift, and so no second rounding.
constexpr double kSmallestUnshifted = 0.5 - 0x1p-32;

}  // namespace

kernels::ByteInput byte_input(const TensorInfo& info) {
  const int flip = info.dtype == DType::int8 ? 0x80 : 0;
  return {static_cast<uint8_t>(flip), static_cast<uint8_t>(info.quantization.zero_point() + flip)};
}

kernels::OutputStage output_stage(const TensorInfo& output, Activation activation) {
  if (!is_bytes(output)) {
    const ops::Range<float> range = ops::activation_range(activation);
    return {.min = range.min, .max = range.max};
  }
  const auto [flip, zero_point] = byte_input(output);
  const ops::Range<int32_t> range = ops::activation_range(activation, output);
  return {.bytes = {flip, zero_point, static_cast<uint8_t>(range.min + flip),
                    static_cast<uint8_t>(range.max + flip)}};
}

bool fits_kernels(ops::FixedMultiplier multiplier, double largest_sum) {
  return multiplier.mantissa == 0 || multiplier.shift < 0 ||
         std::ldexp(std::max(largest_sum, 1.0), multiplier.shift + 1) < 0x1p31;
}

template <typename T>
void ScaleBlock::set(ScaleField field, size_t slot, T value) {
  std::memcpy(block_ + kernels::scale_field_offset(field, lanes_) + slot * sizeof(T), &value,
              sizeof(T));
}

void ScaleBlock::set_bias(size_t lane, int32_t bias) { set(ScaleField::bias, lane, bias); }

void ScaleBlock::set_multiplier(size_t lane, ops::FixedMultiplier multiplier, int left_shift) {
  if (multiplier.mantissa == 0) return;
  const size_t addend_slot = lane / 2 + lane % 2 * (lanes_ / 2);
  const int32_t right_shift = -multiplier.shift;
  set(ScaleField::mantissa, lane, multiplier.mantissa);
  if (right_shift >= 1) set(ScaleField::sign_mask, lane, uint32_t{1} << 31);
  if (kernels::is_built(kernels::Isa::neon) && lanes_ == kernels::lanes_of(kernels::Isa::neon)) {
    set(ScaleField::wide, lane, left_shift + std::max(multiplier.shift, 0));
    set(ScaleField::wide, lanes_ + lane, std::min(multiplier.shift, 0));
  } else if (right_shift >= 1) {
    set(ScaleField::left_shift, lane, int32_t{left_shift});
    set(ScaleField::right_shift, lane, right_shift - 1);
    set(ScaleField::wide, addend_slot, (int64_t{1} << 30) + (int64_t{1} << (30 + right_shift)));
  } else {
    set(ScaleField::left_shift, lane, left_shift + multiplier.shift + 1);
    set(ScaleField::wide, addend_slot, int64_t{1} << 31);
  }
}

void ScaleBlock::set_multiplier(size_t lane, double multiplier) {
  set(ScaleField::wide, lane, multiplier);
}

void ScaleBlock::set_multiplier(size_t lane, float multiplier) {
  set(ScaleField::mantissa, lane, multiplier);
}

void ScaleBlock::set_split_multiplier(size_t lane, ops::FixedMultiplier multiplier) {
  const int32_t low = multiplier.mantissa % 128;
  const auto scaled = [&](int32_t part) {
    return std::ldexp(static_cast<float>(part), multiplier.shift - 31);
  };
  set(ScaleField::mantissa, lane, scaled(multiplier.mantissa - low));
  set(ScaleField::right_shift, lane, scaled(low));
  if (multiplier.shift >= 0) return;  // There is no second rounding.
  set(ScaleField::left_shift, lane, scaled(1 << 30));
  set(ScaleField::sign_mask, lane, uint32_t{1} << 31);
}

void ScaleBlock::set_constant_steps(size_t lane, int32_t steps) {
  set(ScaleField::left_shift, lane, static_cast<float>(steps));
}

void ScaleBlock::set_all(ops::FixedMultiplier multiplier, int32_t bias, int left_shift) {
  for (size_t lane = 0; lane < lanes_; ++lane) {
    set_bias(lane, bias);
    set_multiplier(lane, multiplier, left_shift);
  }
}

const Tensor* bias_of(const Graph& graph, const Node& node) {
  const bool present = node.inputs.size() > 2 && node.inputs[2] != TensorId::none;
  return present ? graph.tensor(node.inputs[2]).constant.get() : nullptr;
}

ChannelScales::ChannelScales(const Graph& graph, const Node& node) {
  if (const Tensor* biases = bias_of(graph, node)) biases_ = biases->values<int32_t>().data();
  const NodeOperands operands(graph, node);
  const int64_t channels = graph.info(node.outputs[0]).shape.back();
  const int64_t terms = graph.info(node.inputs[1]).shape.element_count() / channels;
  largest_products_ = static_cast<double>(terms) * 255 * 255;
  multipliers_.reserve(static_cast<size_t>(channels));
  const auto take_scales = [&](const auto* op_type) {
    if (op_type == nullptr) return;
    rounding_ = op_type->rounding;
    for (int64_t channel = 0; channel < channels; ++channel) {
      multipliers_.push_back(op_type->accumulator_scale(operands.view(), channel));
    }
  };
  take_scales(node.op.as<ops::Conv>());
  take_scales(node.op.as<ops::DepthwiseConv>());
  take_scales(node.op.as<ops::FullyConnected>());
}

bool ChannelScales::fit_kernels() const {
  if (rounding_ == ops::Rounding::float64) return true;
  if (rounding_ == ops::Rounding::float32) {
    return std::ranges::all_of(multipliers_, [](double m) { return std::isfinite(m); });
  }
  for (size_t channel = 0; channel < multipliers_.size(); ++channel) {
    if (multipliers_[channel] < kSmallestUnshifted) continue;
    if (!fits_kernels(ops::FixedMultiplier::from(multipliers_[channel]), largest_sum(channel)))
      return false;
  }
  return true;
}

/// Where a float is too short for a sum, a multiplier of 2^-14 or more makes the result saturate.
bool ChannelScales::splits_exactly(size_t channel) const {
  return multipliers_[channel] >= 0x1p-14 || largest_sum(channel) <= 0x1p23;
}

/// Converters give a channel whose weights are almost zero a tiny scale and a huge bias.
std::optional<int32_t> ChannelScales::constant_steps(size_t channel) const {
  if (largest_sum(channel) >= 0x1p31) return {};
  const auto multiplier = ops::FixedMultiplier::from(multipliers_[channel]);
  const auto reach = static_cast<int32_t>(largest_products_);
  const int32_t lowest = multiplier.apply(bias(channel) - reach);
  return lowest == multiplier.apply(bias(channel) + reach) ? std::optional(lowest) : std::nullopt;
}

kernels::Scaling ChannelScales::scaling(const kernels::ByteOutput& output,
                                        bool has_split_float) const {
  using enum kernels::Scaling;
  if (rounding_ == ops::Rounding::float64) return float64;
  if (rounding_ == ops::Rounding::float32) return float32;
  const bool rectified =
      output.min >= output.zero_point &&
      std::ranges::all_of(multipliers_, [](double m) { return m < kSmallestUnshifted; });
  bool splits = has_split_float;
  for (size_t c = 0; splits && c < multipliers_.size(); ++c)
    splits = splits_exactly(c) || constant_steps(c);
  if (splits) return rectified ? split_float_rectified : split_float;
  return rectified ? fixed_point_rectified : fixed_point;
}

void ChannelScales::write(ScaleBlock block, size_t lane, size_t channel, kernels::Scaling scaling,
                          int64_t correction) const {
  using enum kernels::Scaling;
  block.set_bias(lane, static_cast<int32_t>(bias(channel) + correction));
  if (scaling == float64) return block.set_multiplier(lane, multipliers_[channel]);
  if (scaling == float32)
    return block.set_multiplier(lane, static_cast<float>(multipliers_[channel]));
  const auto multiplier = ops::FixedMultiplier::from(multipliers_[channel]);
  if (scaling == fixed_point || scaling == fixed_point_rectified) {
    block.set_multiplier(lane, multiplier);
  } else if (splits_exactly(channel)) {
    block.set_split_multiplier(lane, multiplier);
  } else {
    block.set_constant_steps(lane, constant_steps(channel).value());
  }
}

}  // namespace ferrule::cpu

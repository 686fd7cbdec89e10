#include "passes/layer_constants.h"

#include <algorithm>
#include <cmath>

#include "ops/core/numeric_types.h"
#include "ops/quantization/explicit_scales.h"
#include "ops/spatial/conv.h"

namespace ferrule::passes {
namespace {

using Sources = std::span<const Tensor* const>;

/// An upper bound on the magnitude of one output channel's sum of products, for 8-bit inputs.
double largest_sum(const Tensor& weights, int32_t zero_point, int channel_axis, int64_t channel) {
  const Shape& shape = weights.shape();
  const int64_t run = shape.product(channel_axis + 1, shape.rank());
  double total = 0;
  ops::visit_among<int8_t, uint8_t>(weights.dtype(), [&]<typename T>(T) {
    const std::span<const T> all = weights.values<T>();
    for (int64_t start = channel * run; start < std::ssize(all);
         start += shape[channel_axis] * run) {
      for (const T weight : all.subspan(start, run)) total += std::abs(weight - zero_point);
    }
  });
  return 255 * total;
}

/// Whether `rounded` can stand for the float32 `bias`. It can if they differ only by float32's own
/// rounding, as when the file stores the bias as integers, or by so small a part of an output step
/// that only a result next to a tie can change.
bool is_faithful(double rounded, float bias, float output_scale) {
  constexpr double kNegligibleSteps = 1.0 / 64;
  constexpr double kFloatPrecision = 0x1p-22;
  return std::abs(rounded - bias) <=
         std::max(kNegligibleSteps * output_scale, kFloatPrecision * std::abs(bias));
}

std::span<const int16_t> channel_of(const Tensor& weights, int64_t channel, int64_t channels) {
  const size_t length = weights.element_count() / static_cast<size_t>(channels);
  return weights.values<int16_t>().subspan(static_cast<size_t>(channel) * length, length);
}

/// The lowest and the highest weight of each channel, zero included.
Tensor ranges_of(const Tensor& weights, int64_t channels) {
  Tensor ranges(DType::int16, {channels, 2});
  int16_t* ends = ranges.mutable_values<int16_t>().data();
  for (int64_t channel = 0; channel < channels; ++channel) {
    int16_t low = 0;
    int16_t high = 0;
    for (const int16_t value : channel_of(weights, channel, channels)) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
    *ends++ = low;
    *ends++ = high;
  }
  return ranges;
}

}  // namespace

TensorId integer_weights(Rewriter& rewriter, TensorId id, Quantization quantization, DType dtype) {
  const bool flips = rewriter.info(id).dtype != dtype;
  for (int32_t& zero : quantization.zero_points)
    zero += !flips ? 0 : dtype == DType::uint8 ? 128 : -128;
  const TensorInfo info{dtype, rewriter.shape(id), std::move(quantization)};
  return rewriter.derive("integer weights", info, {&id, 1}, [=](Sources given) {
    Tensor weights(info);
    std::ranges::transform(given[0]->bytes(), weights.mutable_bytes().begin(),
                           [&](std::byte byte) { return flips ? byte ^ std::byte{0x80} : byte; });
    return weights;
  });
}

TensorId integer_bias(Rewriter& rewriter, const Node& layer, const Node& expansion,
                      float input_scale, float output_scale) {
  const TensorId id = layer.inputs[2];
  const ConstantValue given = rewriter.constant(id);
  if (given == nullptr) return TensorId::none;
  const ConstantValue weights = rewriter.constant(expansion.inputs[0]);
  const Quantization& quantization = expansion.op.get<ops::ExpandWeights>().quantization;
  const int channel_axis = layer.op.is<ops::DepthwiseConv>() ? 3 : 0;
  Tensor bias(TensorInfo{DType::int32, given->shape()});
  int64_t channel = 0;
  for (int32_t& value : bias.mutable_values<int32_t>()) {
    const float real = given->values<float>()[channel];
    const double sum_scale = input_scale * quantization.scale(channel);
    const double count = std::nearbyint(real / sum_scale);
    // Quantizers give a channel whose weights are almost zero a bias at the very end of the int32
    // range. Such a bias is usable only if the channel's sum cannot overflow with it.
    const bool fits =
        std::abs(count) < 0x1p30 ||
        std::abs(count) + largest_sum(*weights, quantization.zero_point(), channel_axis, channel) <
            0x1p31;
    if (!fits || !is_faithful(count * sum_scale, real, output_scale)) return TensorId::none;
    value = static_cast<int32_t>(count);
    ++channel;
  }
  std::string method = "integer bias";
  append_key(method, bias.bytes());
  return rewriter.derive(method, bias.info(), {}, [bias](Sources /*none*/) { return bias; });
}

TensorId narrowed_weights(Rewriter& rewriter, TensorId id, std::span<const float> scales) {
  const auto is_usable = [](float scale) { return scale > 0 && std::isfinite(scale); };
  if (!rewriter.constant(id) || rewriter.info(id).dtype != DType::int16 ||
      !std::ranges::all_of(scales, is_usable)) {
    return TensorId::none;
  }
  // The ranges are a derived constant too, so that another plan need not load the weights again.
  const int64_t channels = std::ssize(scales);
  const TensorId ranges =
      rewriter.derive(fmt::format("{} ranges", channels), {DType::int16, {channels, 2}}, {&id, 1},
                      [=](Sources given) { return ranges_of(*given[0], channels); });
  const std::span<const int16_t> ends = rewriter.constant(ranges)->values<int16_t>();
  TensorInfo info{DType::int8, rewriter.shape(id), {{scales.begin(), scales.end()}}};
  for (size_t at = 0; at < ends.size(); at += 2) {
    if (ends[at + 1] - ends[at] > 255) return TensorId::none;
    info.quantization.zero_points.push_back(std::clamp(0, -128 - ends[at], 127 - ends[at + 1]));
  }
  return rewriter.derive("narrowed", info, {&id, 1}, [=](Sources given) {
    Tensor weights(info);
    int8_t* to = weights.mutable_values<int8_t>().data();
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int32_t zero = info.quantization.zero_point(channel);
      for (const int16_t value : channel_of(*given[0], channel, channels))
        *to++ = static_cast<int8_t>(value + zero);
    }
    return weights;
  });
}

}  // namespace ferrule::passes

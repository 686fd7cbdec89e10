#include "ops/spatial/conv.h"

#include <algorithm>
#include <functional>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/linear/weighted_sum.h"

namespace ferrule::ops {
namespace {

constexpr size_t kConvBias = 2;

/// The part of the image and of the filter that one output channel reads.
struct ChannelSource {
  int64_t first_input_channel;
  int64_t first_weight;
};

/// A depthwise convolution is a grouped one whose filter is stored in another order, so one set of
/// loops serves both. `source_of(channel)` gives a ChannelSource; each tap covers `depth` channels.
template <typename SourceOf, typename SumFor>
void convolve(const Operands& operands, const Window& window, int64_t depth,
              const SourceOf& source_of, const SumFor& sum_for) {
  const Shape& image = operands.input(0).shape;
  const Shape& filter = operands.input(1).shape;
  const int64_t channels = operands.output().shape[3];
  const auto [y, x] = window.place(image, filter[1], filter[2]);
  for (int64_t channel = 0; channel < channels; ++channel) {
    auto sum = sum_for(channel);
    const ChannelSource source = source_of(channel);
    for (int64_t row = 0; row < image[0] * y.output; ++row) {
      const int64_t batch = row / y.output;
      const int64_t out_y = row % y.output;
      const TapRange y_taps = y.taps_inside(out_y);
      for (int64_t out_x = 0; out_x < x.output; ++out_x) {
        const TapRange x_taps = x.taps_inside(out_x);
        for (int64_t tap_y = y_taps.first; tap_y < y_taps.last; ++tap_y) {
          const int64_t line = (batch * y.input + y.source(out_y, tap_y)) * x.input;
          for (int64_t tap_x = x_taps.first; tap_x < x_taps.last; ++tap_x) {
            sum.add((line + x.source(out_x, tap_x)) * image[3] + source.first_input_channel,
                    (tap_y * x.kernel + tap_x) * filter[3] + source.first_weight, depth);
          }
        }
        sum.finish((row * x.output + out_x) * channels + channel);
      }
    }
  }
}

int64_t term_count(const Conv& /*conv*/, const Operands& operands) {
  return operands.input(1).shape.product(1, 4);
}

int64_t term_count(const DepthwiseConv& /*conv*/, const Operands& operands) {
  return operands.input(1).shape.product(1, 3);
}

auto walk_conv(const Conv& conv, const Operands& operands) {
  return [&](const auto& sum_for) {
    const Shape& filter = operands.input(1).shape;
    const int64_t groups = operands.input(0).shape[3] / filter[3];
    const auto source_of = [&](int64_t channel) {
      const int64_t group = channel / (filter[0] / groups);
      return ChannelSource{group * filter[3], channel * term_count(conv, operands)};
    };
    convolve(operands, conv.window, filter[3], source_of, sum_for);
  };
}

auto walk_conv(const DepthwiseConv& conv, const Operands& operands) {
  return [&](const auto& sum_for) {
    const int64_t multiplier = operands.input(1).shape[3] / operands.input(0).shape[3];
    const auto source_of = [&](int64_t channel) {
      return ChannelSource{channel / multiplier, channel};
    };
    convolve(operands, conv.window, 1, source_of, sum_for);
  };
}

/// Everything but the check that the filter's channels fit the image's.
template <typename Convolution>
void infer_convolution(InferContext& context, const Convolution& conv, int channel_axis,
                       std::initializer_list<WeightedTypes> more_types) {
  const Window& window = conv.window;
  context.expect_operands(2, 1);
  const Shape& image = context.input(0).shape;
  const Shape& filter = context.input(1).shape;
  if (filter.rank() != 4 || filter.element_count() == 0) {
    fail(ErrorCode::invalid_model, "its filter has shape {} and must have 4 axes, none empty",
         to_string(filter));
  }
  window.validate(image, filter[1], filter[2]);
  const bool may_be_shifted = conv.rounding == Rounding::float32 || conv.quantizes_whole_input;
  check_weighted_operands(context, channel_axis, kConvBias, more_types, may_be_shifted);
  if (!may_be_shifted) expect_symmetric_weights(context.input(1));
  const auto [y, x] = window.place(image, filter[1], filter[2]);
  context.output_shapes[0] = {image[0], y.output, x.output, filter[channel_axis]};
}

/// Without this check, another multiple of the filter's `depth` would pass as other groups.
void expect_groups(int64_t channels, int64_t groups, int64_t depth) {
  if (groups == 0 || (channels % depth == 0 && channels / depth == groups)) return;
  fail(ErrorCode::invalid_model, "its input has {} channels, and its filter takes {} groups of {}",
       channels, groups, depth);
}

}  // namespace

void Conv::list_attributes(Attributes& list) const {
  window.list_attributes(list);
  list.add("activation", enumerator_name(activation));
  list.add("rounding", enumerator_name(rounding));
  list.add("wide_sums", wide_sums);
  list.add("quantizes_whole_input", quantizes_whole_input);
  if (floors_bias) list.add("floors_bias", floors_bias);
  if (groups != 0) list.add("groups", groups);
  if (quantizes_asymmetrically) list.add("quantizes_asymmetrically", quantizes_asymmetrically);
}

void Conv::infer(InferContext& context) const {
  infer_convolution(context, *this, 0, {kOldDynamicRange, kPlainIntegers});
  const Shape& image = context.input(0).shape;
  const Shape& filter = context.input(1).shape;
  expect_groups(image[3], groups, filter[3]);
  const int64_t found = image[3] / filter[3];
  if (found == 0 || image[3] % filter[3] != 0 || filter[0] % found != 0) {
    fail(ErrorCode::invalid_model, "the channels of image {} do not fit filter {}",
         to_string(image), to_string(filter));
  }
}

Status Conv::evaluate(const EvalContext& context) const noexcept {
  return evaluate_sums(*this, context, kConvBias, activation, walk_conv(*this, context));
}

void Conv::bound(const BoundContext& context) const {
  bound_sums(context, kConvBias, term_count(*this, context), walk_conv(*this, context));
}

int64_t Conv::macs(const Operands& operands) const {
  return count_macs(operands, term_count(*this, operands));
}

size_t Conv::scratch_bytes(const Operands& operands) const {
  return dynamic_range_scratch(operands, dynamic_range(operands));
}

DynamicRange Conv::dynamic_range(const Operands& operands) const noexcept {
  if (quantizes_whole_input) return whole_tensor_range(operands, floors_bias);
  // LiteRT has two kernels, and chooses by the values of the scales rather than by their number.
  const Shape& image = operands.input(0).shape;
  const TensorInfo& filter = operands.input(1);
  const std::vector<float>& scales = filter.quantization.scales;
  const bool is_plain = !quantizes_asymmetrically && image[3] == filter.shape[3] &&
                        std::ranges::adjacent_find(scales, std::not_equal_to()) == scales.end();
  return {is_plain ? InputRange::symmetric : InputRange::asymmetric, image.product(1, 4),
          !is_plain};
}

double Conv::accumulator_scale(const Operands& operands, int64_t channel) const noexcept {
  return convolution_scale(operands, channel, rounding);
}

void DepthwiseConv::list_attributes(Attributes& list) const {
  window.list_attributes(list);
  list.add("activation", enumerator_name(activation));
  list.add("rounding", enumerator_name(rounding));
  list.add("wide_sums", wide_sums);
  list.add("quantizes_whole_input", quantizes_whole_input);
  if (floors_bias) list.add("floors_bias", floors_bias);
  if (groups != 0) list.add("groups", groups);
}

void DepthwiseConv::infer(InferContext& context) const {
  infer_convolution(context, *this, 3, {kPlainIntegers});
  const Shape& image = context.input(0).shape;
  const Shape& filter = context.input(1).shape;
  expect_groups(image[3], groups, 1);
  if (filter[0] != 1 || image[3] == 0 || filter[3] % image[3] != 0) {
    fail(ErrorCode::invalid_model, "the channels of image {} do not fit depthwise filter {}",
         to_string(image), to_string(filter));
  }
}

Status DepthwiseConv::evaluate(const EvalContext& context) const noexcept {
  return evaluate_sums(*this, context, kConvBias, activation, walk_conv(*this, context));
}

void DepthwiseConv::bound(const BoundContext& context) const {
  bound_sums(context, kConvBias, term_count(*this, context), walk_conv(*this, context));
}

int64_t DepthwiseConv::macs(const Operands& operands) const {
  return count_macs(operands, term_count(*this, operands));
}

size_t DepthwiseConv::scratch_bytes(const Operands& operands) const {
  return dynamic_range_scratch(operands, dynamic_range(operands));
}

DynamicRange DepthwiseConv::dynamic_range(const Operands& operands) const noexcept {
  if (quantizes_whole_input) return whole_tensor_range(operands, floors_bias);
  return {InputRange::asymmetric, operands.input(0).shape.product(1, 4)};
}

double DepthwiseConv::accumulator_scale(const Operands& operands, int64_t channel) const noexcept {
  return convolution_scale(operands, channel, rounding);
}

}  // namespace ferrule::ops

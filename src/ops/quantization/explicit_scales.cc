#include "ops/quantization/explicit_scales.h"

#include <algorithm>

#include "ops/core/attributes.h"
#include "ops/core/numeric_types.h"
#include "ops/quantization/dynamic_range.h"

namespace ferrule::ops {

void ExpandWeights::list_attributes(Attributes& list) const {
  list.add("scales", quantization.scales);
  list.add("zero_points", quantization.zero_points);
  list.add("axis", quantization.axis);
  // `is_deferred` decides only when the floats are computed.
}

void ExpandWeights::infer(InferContext& context) const {
  context.expect_operands(1);
  const TensorInfo& input = context.input(0);
  if (!is_8_bit(input.dtype) || context.output().dtype != DType::float32) refuse_types(context);
  TensorInfo{input.dtype, input.shape, quantization}.validate();
  context.output_shapes[0] = input.shape;
}

Status ExpandWeights::evaluate(const EvalContext& context) const noexcept {
  const Shape& shape = context.input(0).shape;
  const int64_t run =
      shape.product(quantization.is_per_channel() ? quantization.axis + 1 : 0, shape.rank());
  visit_among<int8_t, uint8_t>(context.input(0).dtype, [&]<typename T>(T) {
    for (int64_t start = 0; start < shape.element_count(); start += run) {
      const int64_t channel = start / run % std::ssize(quantization.scales);
      const float scale = quantization.scale(channel);
      const int32_t zero_point = quantization.zero_point(channel);
      for (int64_t at = start; at < start + run; ++at) {
        context.out<float>()[at] = static_cast<float>(context.in<T>(0)[at] - zero_point) * scale;
      }
    }
  });
  return {};
}

void ExpandWeights::bound(const BoundContext& context) const {
  std::fill_n(context.output_errors[0], context.output().shape.element_count(), 0.0F);
}

void DynamicQuantize::infer(InferContext& context) const {
  context.expect_operands(1, 0, 3);
  if (context.input(0).dtype != DType::float32 || context.output(0).dtype != DType::uint8 ||
      context.output(1).dtype != DType::float32 || context.output(2).dtype != DType::uint8) {
    refuse_types(context);
  }
  context.output_shapes[0] = context.input(0).shape;
  context.output_shapes[1] = context.output_shapes[2] = Shape{};
}

Status DynamicQuantize::evaluate(const EvalContext& context) const noexcept {
  const auto count = static_cast<size_t>(context.input(0).shape.element_count());
  const std::span values(context.in<float>(0), count);
  const bool is_blank = std::ranges::all_of(values, [](float value) { return value == 0; });
  const RowQuantization row = quantize_row(values, InputRange::whole_tensor, context.out<int8_t>());
  // Zeros have no range, and get the zero point 0.
  const uint8_t flip = is_blank ? 0 : 0x80;
  for (uint8_t& stored : std::span(context.out<uint8_t>(), count)) stored ^= flip;
  *context.out<float>(1) = row.scale;
  *context.out<uint8_t>(2) = static_cast<uint8_t>(row.zero_point + flip);
  return {};
}

}  // namespace ferrule::ops

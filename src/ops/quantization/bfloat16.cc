#include "ops/quantization/bfloat16.h"

#include <algorithm>
#include <bit>

#include "ops/core/numeric_types.h"

namespace ferrule::ops {

void WidenBfloat16::infer(InferContext& context) const {
  context.expect_operands(1);
  if (context.input(0).dtype != DType::uint16 || context.output().dtype != DType::float32) {
    refuse_types(context);
  }
  context.output_shapes[0] = context.input(0).shape;
}

Status WidenBfloat16::evaluate(const EvalContext& context) const noexcept {
  const auto* const halves = context.in<uint16_t>(0);
  std::transform(halves, halves + context.output().shape.element_count(), context.out<float>(),
                 [](uint32_t high) { return std::bit_cast<float>(high << 16); });
  return {};
}

}  // namespace ferrule::ops

#include "ops/quantization/fake_quant.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/error_bound.h"
#include "ops/quantization/integer_types.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {
namespace {

/// All in float32, as in LiteRT, since the roundings decide between two levels.
struct Levels {
  float step;
  Range<float> range;

  static Levels of(const FakeQuant& op) {
    const auto last = static_cast<float>((1 << op.bits) - 1);
    const float step = (op.max - op.min) / last;
    const float zero = std::round(Range<float>{0, last}.clamp(-op.min / step));
    return {step, {-zero * step, (last - zero) * step}};
  }

  float nearest(float x) const {
    return std::round((range.clamp(x) - range.min) * (1 / step)) * step + range.min;
  }
};

}  // namespace

void FakeQuant::list_attributes(Attributes& list) const {
  list.add("min", min);
  list.add("max", max);
  list.add("bits", bits);
}

void FakeQuant::infer(InferContext& context) const {
  context.expect_operands(1);
  expect_shared_type(context, 1, {DType::float32});
  if (bits < 1 || bits > 16) {
    fail(ErrorCode::invalid_model, "it has {} bits and takes 1 to 16", bits);
  }
  if (min >= max || !std::isnormal(Levels::of(*this).step)) {
    fail(ErrorCode::invalid_model, "its range from {} to {} is empty or not finite", min, max);
  }
  context.output_shapes[0] = context.input(0).shape;
}

Status FakeQuant::evaluate(const EvalContext& context) const noexcept {
  const Levels levels = Levels::of(*this);
  const auto* input = context.in<float>(0);
  std::transform(input, input + context.output().shape.element_count(), context.out<float>(),
                 [&](float x) { return levels.nearest(x); });
  return {};
}

void FakeQuant::bound(const BoundContext& context) const {
  const Levels levels = Levels::of(*this);
  // The way to a level and the way back each round up to three times, within the range's width.
  const double rounding = 2 * kRoundingError * (double{levels.range.max} - levels.range.min);
  for (int64_t at = 0; at < context.output().shape.element_count(); ++at) {
    const double x = context.in<float>(0)[at];
    const double error = context.input_error(0, at) + rounding;
    const double change = levels.nearest(static_cast<float>(x + error)) -
                          levels.nearest(static_cast<float>(x - error));
    context.output_errors[0][at] = stored_bound(change + rounding);
  }
}

}  // namespace ferrule::ops

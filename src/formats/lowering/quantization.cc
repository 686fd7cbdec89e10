#include "formats/lowering/quantization.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/movement.h"
#include "ops/core/numeric_types.h"
#include "ops/quantization/convert.h"
#include "ops/quantization/explicit_scales.h"
#include "tensor/convert.h"

namespace ferrule::lowering {
namespace {

bool is_single(Term parameter) {
  const std::optional<Shape> shape = parameter.fixed_shape();
  return shape && shape->element_count() == 1;
}

/// A scale or a zero point, in a shape that broadcasts against `x`.
Term spread(Term parameter, Term x, const Steps& steps) {
  if (is_single(parameter) || parameter.rank() == 0) return reshape(parameter, {});
  const int axis = x.axis(steps.axis);
  if (steps.block > 0) {
    return gather(parameter, iota(dimension(x, axis)) / x.builder().integer(steps.block), axis);
  }
  return reshape(parameter, {dimension(x, axis), std::vector<int64_t>(x.rank() - axis - 1, 1)});
}

/// Nothing unless the parameters are constants that the 8-bit families can take.
std::optional<Quantization> constant_steps(Term x, const Steps& steps, DType stored) {
  const Term zero_point = steps.zero_point;
  if (!ops::is_8_bit(stored) || steps.block > 0 || steps.scale.dtype() != DType::float32 ||
      !steps.scale.is_constant() || (zero_point && !zero_point.is_constant())) {
    return {};
  }
  const std::span<const float> scales = steps.scale.value()->values<float>();
  Quantization result{{scales.begin(), scales.end()}};
  if (zero_point) {
    for (const double value : stored_values(*zero_point.value())) {
      result.zero_points.push_back(static_cast<int32_t>(value));
    }
  }
  if (result.zero_points.size() <= 1) {
    result.zero_points.resize(scales.size(), zero_point ? result.zero_points.front() : 0);
  }
  const auto is_usable = [](float scale) { return scale > 0 && std::isfinite(scale); };
  if (scales.empty() || result.zero_points.size() != scales.size() ||
      !std::ranges::all_of(scales, is_usable)) {
    return {};
  }
  if (result.is_per_channel()) {
    result.axis = x.axis(steps.axis);
    if (x.fixed_dimension(result.axis) != std::ssize(scales)) return {};
  }
  return result;
}

void check_zero_point(const Steps& steps, DType stored) {
  if (!steps.zero_point) return;
  const std::optional<Shape> shape = steps.zero_point.fixed_shape();
  if (steps.zero_point.dtype() != stored || (shape && shape->element_count() == 0)) {
    fail(ErrorCode::invalid_model, "its zero point must have values of the type {}",
         to_string(stored));
  }
}

/// The same integers with other scales, or none.
Term relabel(Term x, Quantization quantization) {
  return x.builder().add(ops::Convert{}, {x}, x.form().as(x.dtype(), std::move(quantization)));
}

bool is_dequantized(Term x) {
  const Node* node = x.builder().producer(x);
  const auto* convert = node == nullptr ? nullptr : node->op.as<ops::Convert>();
  return convert != nullptr && convert->kind == ops::ConvertKind::dequantize;
}

}  // namespace

Term quantize(Term x, const Steps& steps, DType dtype) {
  if (is_float(dtype) || dtype_size(dtype) > 2 || dtype == DType::boolean) {
    fail(ErrorCode::unsupported, "it quantizes to {}", to_string(dtype));
  }
  check_zero_point(steps, dtype);
  const std::optional<Quantization> known = constant_steps(x, steps, dtype);
  if (known && x.dtype() == DType::float32) {
    const ops::Convert op{ops::ConvertKind::quantize, /*ties_to_even=*/true};
    return relabel(x.builder().add(op, {x}, x.form().as(dtype, *known)), {});
  }
  // The quotient has the scale's precision.
  const Term quotient = cast(x, steps.scale.dtype()) / spread(steps.scale, x, steps);
  Term stored = unary(ops::UnaryKind::round, cast(quotient, DType::float32));
  if (steps.zero_point) stored = stored + cast(spread(steps.zero_point, x, steps), DType::float32);
  const bool is_signed = dtype == DType::int8 || dtype == DType::int16;
  const double count = dtype_size(dtype) == 1 ? 0x1p8 : 0x1p16;
  const double lowest = is_signed ? -count / 2 : 0;
  return cast(clamp(stored, lowest, lowest + count - 1), dtype);
}

Term dequantize(Term x, const Steps& steps) {
  if (is_float(x.dtype())) fail(ErrorCode::unsupported, "it dequantizes {}", to_string(x.dtype()));
  check_zero_point(steps, x.dtype());
  if (std::optional<Quantization> known = constant_steps(x, steps, x.dtype())) {
    const Form result = x.form().as(DType::float32);
    if (x.is_constant()) return x.builder().add(ops::ExpandWeights{*known}, {x}, result);
    return x.builder().add(ops::Convert{ops::ConvertKind::dequantize}, {relabel(x, *known)},
                           result);
  }
  Term value = cast(x, DType::float32);
  if (steps.zero_point) value = value - cast(spread(steps.zero_point, x, steps), DType::float32);
  return cast(value * cast(spread(steps.scale, x, steps), DType::float32), steps.scale.dtype());
}

Term centre(Term x, Term zero_point) {
  if (!ops::is_8_bit(x.dtype())) {
    fail(ErrorCode::invalid_model, "an operand is {} and must have 8 bits", to_string(x.dtype()));
  }
  check_zero_point({.zero_point = zero_point}, x.dtype());
  if (!zero_point) return cast(x, DType::int16);
  return cast(cast(x, DType::int32) - cast(zero_point, DType::int32), DType::int16);
}

Term arrange_weights(Term input, Term weights, const Arrangement& arrangement) {
  Builder& builder = weights.builder();
  const Node* node = builder.producer(weights);
  const auto* expansion = node == nullptr ? nullptr : node->op.as<ops::ExpandWeights>();
  if (expansion == nullptr || !is_dequantized(input)) return arrangement.apply(weights);
  Quantization quantization = expansion->quantization;
  if (quantization.is_per_channel()) {
    if (quantization.axis != arrangement.channels_before) return arrangement.apply(weights);
    quantization.axis = arrangement.channels_after;
  }
  const Term stored = arrangement.apply(Term(builder, node->inputs[0]));
  return builder.add(ops::ExpandWeights{std::move(quantization), /*is_deferred=*/true}, {stored},
                     stored.form().as(DType::float32));
}

}  // namespace ferrule::lowering

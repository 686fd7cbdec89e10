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
Term broadcastable(Term parameter, Term x, const QuantizationParameters& parameters) {
  if (is_single(parameter) || parameter.rank() == 0) return reshape(parameter, {});
  const int axis = x.axis(parameters.axis);
  if (parameters.block > 0) {
    return gather(parameter, iota(dimension(x, axis)) / x.builder().integer(parameters.block),
                  axis);
  }
  return reshape(parameter, {dimension(x, axis), std::vector<int64_t>(x.rank() - axis - 1, 1)});
}

/// Nothing unless the parameters are constants that the 8-bit ops can take.
std::optional<Quantization> constant_quantization(Term x, const QuantizationParameters& parameters,
                                                  DType stored) {
  const Term zero_point = parameters.zero_point;
  if (!ops::is_8_bit(stored) || parameters.block > 0 ||
      parameters.scale.dtype() != DType::float32 || !parameters.scale.is_constant() ||
      (zero_point && !zero_point.is_constant())) {
    return {};
  }
  const std::span<const float> scales = parameters.scale.value()->values<float>();
  Quantization result{{scales.begin(), scales.end()}};
  if (zero_point) {
    for (const double value : stored_values(*zero_point.value())) {
      result.zero_points.push_back(static_cast<int32_t>(value));
    }
  }
  if (!zero_point || result.zero_points.size() == 1) {
    result.zero_points.resize(scales.size(), zero_point ? result.zero_points.front() : 0);
  }
  const auto is_usable = [](float scale) { return scale > 0 && std::isfinite(scale); };
  if (scales.empty() || result.zero_points.size() != scales.size() ||
      !std::ranges::all_of(scales, is_usable)) {
    return {};
  }
  if (result.is_per_channel()) {
    result.axis = x.axis(parameters.axis);
    if (x.fixed_dimension(result.axis) != std::ssize(scales)) return {};
  }
  return result;
}

void check_zero_point(const QuantizationParameters& parameters, DType stored) {
  if (!parameters.zero_point) return;
  // An empty axis has neither scales nor zero points.
  const auto is_empty = [](Term list) {
    return list && list.fixed_shape().value_or(Shape()).element_count() == 0;
  };
  if (parameters.zero_point.dtype() != stored ||
      (is_empty(parameters.zero_point) && !is_empty(parameters.scale))) {
    fail(ErrorCode::invalid_model, "its zero point must have values of the type {}",
         to_string(stored));
  }
}

/// The same integers with other scales, or none.
Term with_quantization(Term x, Quantization quantization) {
  return x.builder().add(ops::Convert{}, {x}, x.info().as(x.dtype(), std::move(quantization)));
}

bool is_dequantized(Term x) {
  const Node* node = x.builder().producer(x);
  const auto* convert = node == nullptr ? nullptr : node->op.as<ops::Convert>();
  return convert != nullptr && convert->kind == ops::ConvertKind::dequantize;
}

}  // namespace

Term quantize(Term x, const QuantizationParameters& parameters, DType dtype) {
  if (is_float(dtype) || dtype_size(dtype) > 2 || dtype == DType::boolean) {
    fail(ErrorCode::unsupported, "it quantizes to {}", to_string(dtype));
  }
  check_zero_point(parameters, dtype);
  const std::optional<Quantization> known = constant_quantization(x, parameters, dtype);
  if (known && x.dtype() == DType::float32) {
    const ops::Convert op{ops::ConvertKind::quantize, /*ties_to_even=*/true};
    return with_quantization(x.builder().add(op, {x}, x.info().as(dtype, *known)), {});
  }
  // The quotient has the scale's precision.
  const Term quotient =
      cast(x, parameters.scale.dtype()) / broadcastable(parameters.scale, x, parameters);
  Term stored = unary(ops::UnaryKind::round, cast(quotient, DType::float32));
  if (parameters.zero_point)
    stored = stored + cast(broadcastable(parameters.zero_point, x, parameters), DType::float32);
  const bool is_signed = dtype == DType::int8 || dtype == DType::int16;
  const double count = dtype_size(dtype) == 1 ? 0x1p8 : 0x1p16;
  const double lowest = is_signed ? -count / 2 : 0;
  return cast(clamp(stored, lowest, lowest + count - 1), dtype);
}

Term dequantize(Term x, const QuantizationParameters& parameters) {
  if (is_float(x.dtype())) fail(ErrorCode::unsupported, "it dequantizes {}", to_string(x.dtype()));
  check_zero_point(parameters, x.dtype());
  if (std::optional<Quantization> known = constant_quantization(x, parameters, x.dtype())) {
    const PartialInfo result = x.info().as(DType::float32);
    if (x.is_constant()) return x.builder().add(ops::ExpandWeights{*known}, {x}, result);
    return x.builder().add(ops::Convert{ops::ConvertKind::dequantize},
                           {with_quantization(x, *known)}, result);
  }
  Term value = cast(x, DType::float32);
  if (parameters.zero_point)
    value = value - cast(broadcastable(parameters.zero_point, x, parameters), DType::float32);
  return cast(value * cast(broadcastable(parameters.scale, x, parameters), DType::float32),
              parameters.scale.dtype());
}

Term subtract_zero_point(Term x, Term zero_point) {
  if (!ops::is_8_bit(x.dtype())) {
    fail(ErrorCode::invalid_model, "an operand is {} and must have 8 bits", to_string(x.dtype()));
  }
  check_zero_point({.zero_point = zero_point}, x.dtype());
  if (!zero_point) return cast(x, DType::int16);
  if (x.is_constant()) {
    // Arithmetic on terms goes through int32, in which large weights would take twice the memory.
    const Term wide = cast(x, DType::int16);
    const Term offset = cast(-cast(zero_point, DType::int32), DType::int16);
    return x.builder().add(ops::Binary{ops::BinaryKind::add}, {wide, offset}, wide.info());
  }
  return cast(cast(x, DType::int32) - cast(zero_point, DType::int32), DType::int16);
}

Term as_scaled_int8(Term weights, const QuantizationParameters& parameters) {
  check_zero_point(parameters, weights.dtype());
  std::optional<Quantization> known = constant_quantization(weights, parameters, weights.dtype());
  if (!known)
    fail(ErrorCode::unsupported, "its weights must have 8 bits, and constant positive scales");
  if (weights.dtype() == DType::uint8) {
    weights = cast(cast(weights, DType::int32) - 128, DType::int8);
    for (int32_t& zero_point : known->zero_points) zero_point -= 128;
  }
  return with_quantization(weights, std::move(*known));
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
                     stored.info().as(DType::float32));
}

}  // namespace ferrule::lowering

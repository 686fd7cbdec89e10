#include "ops/quantization/convert.h"

#include <cmath>
#include <limits>
#include <type_traits>

#include "ops/core/attributes.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {
namespace {

/// Integers wrap; floats lose their fraction and saturate, and NaN becomes the largest integer, as
/// in LiteRT.
template <typename To, typename From>
To cast_value(From value) {
  if constexpr (std::is_same_v<From, To>) {
    return value;
  } else if constexpr (std::is_same_v<From, Float16> || std::is_same_v<From, Complex64>) {
    return cast_value<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_same_v<To, Float16> || std::is_same_v<To, Complex64>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return std::isnan(value) ? std::numeric_limits<To>::max() : saturate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <typename T>
T load(const EvalContext& context, int64_t at) {
  // A file can hold any byte where a bool belongs.
  if constexpr (std::is_same_v<T, bool>) return context.in<uint8_t>(0)[at] != 0;
  return context.in<T>(0)[at];
}

void cast(const EvalContext& context) {
  visit_dtype(context.input(0).dtype, [&]<typename From>(From) {
    visit_dtype(context.output().dtype, [&]<typename To>(To) {
      const int64_t count = context.output().shape.element_count();
      To* const output = context.out<To>();
      for (int64_t at = 0; at < count; ++at) output[at] = cast_value<To>(load<From>(context, at));
    });
  });
}

/// Calls `visit(at, scale, zero_point)` for each element of a quantized tensor.
template <typename Visitor>
void for_each_quantized(const TensorInfo& info, const Visitor& visit) {
  const Quantization& quantization = info.quantization;
  const int first_inner_axis = quantization.is_per_channel() ? quantization.axis + 1 : 0;
  const int64_t run = info.shape.product(first_inner_axis, info.shape.rank());
  for (int64_t start = 0; start < info.shape.element_count(); start += run) {
    const int64_t channel = start / run % std::ssize(quantization.scales);
    const float scale = quantization.scale(channel);
    const int64_t zero_point = quantization.zero_point(channel);
    for (int64_t at = start; at < start + run; ++at) visit(at, scale, zero_point);
  }
}

bool is_quantized_integer(const TensorInfo& info) {
  return info.is_quantized() &&
         (is_8_bit(info.dtype) || info.dtype == DType::int16 || info.dtype == DType::int32);
}

template <typename Visitor>
void visit_quantized(const TensorInfo& info, const Visitor& visitor) {
  visit_among<int8_t, uint8_t, int16_t, int32_t>(info.dtype, visitor);
}

void quantize(const EvalContext& context, bool ties_to_even) {
  visit_quantized(context.output(), [&]<typename T>(T) {
    for_each_quantized(context.output(), [&](int64_t at, float scale, int64_t zero_point) {
      const float exact = context.in<float>(0)[at] / scale;
      const int64_t steps =
          saturate<int32_t>(ties_to_even ? std::nearbyint(exact) : std::round(exact));
      context.out<T>()[at] = saturate<T>(static_cast<double>(steps + zero_point));
    });
  });
}

void requantize(const EvalContext& context) {
  const FixedMultiplier ratio = float64_ratio(context.input(0), context.output());
  const QuantizedOutput output(context.output());
  visit_quantized(context.input(0), [&]<typename From>(From) {
    visit_quantized(context.output(), [&]<typename To>(To) {
      for_each_quantized(context.input(0), [&](int64_t at, float /*scale*/, int64_t zero_point) {
        const auto steps = static_cast<int32_t>(context.in<From>(0)[at] - zero_point);
        context.out<To>()[at] = output.store<To>(ratio.apply(steps));
      });
    });
  });
}

void dequantize(const EvalContext& context) {
  visit_quantized(context.input(0), [&]<typename T>(T) {
    for_each_quantized(context.input(0), [&](int64_t at, float scale, int64_t zero_point) {
      const auto steps = static_cast<double>(context.in<T>(0)[at] - zero_point);
      context.out<float>()[at] = static_cast<float>(steps * scale);
    });
  });
}

}  // namespace

std::string_view Convert::op_name() const noexcept {
  // clang-format off
  switch (kind) {
    case ConvertKind::cast:       return "cast";
    case ConvertKind::quantize:   return "quantize";
    case ConvertKind::dequantize: return "dequantize";
    case ConvertKind::densify:    return "densify";
  }
  // clang-format on
  return {};
}

void Convert::list_attributes(Attributes& list) const {
  list.add("ties_to_even", ties_to_even);
  if (may_skip_rounding) list.add("may_skip_rounding", may_skip_rounding);
}

void Convert::infer(InferContext& context) const {
  context.expect_operands(1);
  const TensorInfo& input = context.input(0);
  const TensorInfo& output = context.output();
  if (kind == ConvertKind::quantize) {
    if (!is_quantized_integer(output)) refuse_types(context);
    if (input.dtype != DType::float32) {
      if (!is_quantized_integer(input)) refuse_types(context);
      expect_no_channel_scales(context, 1);
    }
    // The scales were written for the declared shape, which the input need not have.
    TensorInfo{output.dtype, input.shape, output.quantization}.validate();
  } else if (kind == ConvertKind::dequantize) {
    const bool readable = input.dtype == DType::float16 || is_quantized_integer(input);
    if (!readable || output.dtype != DType::float32) refuse_types(context);
  } else if (kind == ConvertKind::densify) {
    if (output.dtype != input.dtype) refuse_types(context);
    TensorInfo{output.dtype, input.shape, output.quantization}.validate();
  }
  context.output_shapes[0] = input.shape;
}

Status Convert::evaluate(const EvalContext& context) const noexcept {
  const DType from = context.input(0).dtype;
  if (kind == ConvertKind::cast || kind == ConvertKind::densify || from == DType::float16) {
    cast(context);
  } else if (kind == ConvertKind::dequantize) {
    dequantize(context);
  } else if (from == DType::float32) {
    quantize(context, ties_to_even);
  } else {
    requantize(context);
  }
  return {};
}

void Convert::bound(const BoundContext& context) const {
  // A conversion has one right result, so an exact input gives an exact output. One that is off can
  // round the other way when the type narrows.
  const DType from = context.input(0).dtype;
  const DType to = context.output().dtype;
  const bool narrows = is_float(from) && dtype_size(to) < dtype_size(from);
  for (int64_t at = 0; at < context.output().shape.element_count(); ++at) {
    const double error = context.input_error(0, at);
    float& result = context.output_errors[0][at];
    if (error == 0 || !narrows) {
      result = static_cast<float>(error);
    } else if (to == DType::float16) {
      result =
          rounded_bound(static_cast<double>(context.out<Float16>()[at]), error + 0x1p-24, 0x1p-10);
    } else {
      result = rounded_bound(context.out<float>()[at], error, kRoundingError);
    }
  }
}

}  // namespace ferrule::ops

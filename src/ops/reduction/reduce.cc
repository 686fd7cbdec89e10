#include "ops/reduction/reduce.h"

#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/broadcast.h"
#include "ops/quantization/integer_types.h"
#include "ops/reduction/reduce_group.h"

namespace ferrule::ops {
namespace {

void check_axis(int64_t axis, const Shape& shape) {
  if (axis < -shape.rank() || axis >= shape.rank()) {
    fail(ErrorCode::invalid_model, "axis {} is outside shape {}", axis, to_string(shape));
  }
}

int from_front(int64_t axis, int rank) { return static_cast<int>(axis < 0 ? axis + rank : axis); }

bool has_axis(uint32_t axes, int axis) { return (axes >> axis & 1U) != 0; }

Shape reduced_shape(const Shape& shape, uint32_t axes, bool keep_dims) {
  Index dimensions;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!has_axis(axes, axis)) {
      dimensions.push_back(shape[axis]);
    } else if (keep_dims) {
      dimensions.push_back(1);
    }
  }
  return Shape(dimensions);
}

/// Some of a tensor's axes.
struct AxisSet {
  Index dimensions;
  Index strides;
  int64_t count = 1;

  AxisSet(const Shape& shape, uint32_t axes) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!has_axis(axes, axis)) continue;
      dimensions.push_back(shape[axis]);
      strides.push_back(shape.strides()[axis]);
      count *= shape[axis];
    }
  }

  template <typename Visitor>
  void for_each(int64_t origin, const Visitor& visit) const {
    for_each_offset(dimensions, strides, strides, [&](int64_t at, int64_t) { visit(origin + at); });
  }
};

/// The input's elements, in one group for each output.
struct Groups {
  AxisSet kept;
  AxisSet reduced;

  Groups(const Shape& shape, uint32_t axes) : kept(shape, ~axes), reduced(shape, axes) {}

  /// Calls `visit(output_at, for_each)`, with a group as ops/reduction/group_statistics.h takes it.
  template <typename Visitor>
  void for_each(const Visitor& visit) const {
    int64_t output_at = 0;
    kept.for_each(0, [&](int64_t origin) {
      visit(output_at++, [&](const auto& take) { reduced.for_each(origin, take); });
    });
  }
};

Groups groups_of(const EvalContext& context) {
  const Shape& shape = context.input(0).shape;
  const auto axis_count = static_cast<size_t>(context.input(1).shape.element_count());
  return {shape, reduced_axes({context.in<int32_t>(1), axis_count}, shape.rank())};
}

/// For a value of up to 47 bits: the mantissa is rounded to 15, and the product is rounded once.
int32_t rescale_wide(int64_t value, FixedMultiplier multiplier) {
  const int64_t product = value * std::min(rounding_shift_right(multiplier.mantissa, 16), 32767);
  const int bits = 15 - multiplier.shift;
  if (bits <= 0) return saturate<int32_t>(std::ldexp(static_cast<double>(product), -bits));
  return saturate<int32_t>(static_cast<double>((product + (int64_t{1} << (bits - 1))) >> bits));
}

template <typename T>
void add_quantized(const Reduce& reduce, const EvalContext& context, const Groups& groups) {
  const int64_t count = groups.reduced.count;
  const int64_t zero_total = count * context.input(0).quantization.zero_point();
  const FixedMultiplier multiplier = reduce.multiplier(context, count);
  const QuantizedOutput quantized(context.output());
  groups.for_each([&](int64_t at, const auto& for_each) {
    const int64_t total = total_of(context.in<T>(0), for_each) - zero_total;
    // LiteRT's sum is an int32, which the pixels of a large int16 image overflow.
    const int32_t steps =
        std::in_range<int32_t>(total)
            ? multiplier.apply(static_cast<int32_t>(total))
            : saturate<int32_t>(std::round(std::ldexp(
                  static_cast<double>(total) * multiplier.mantissa, multiplier.shift - 31)));
    context.out<T>()[at] = quantized.store<T>(steps);
  });
}

/// Each factor is followed by a rescaling, so that the running product stays near the output's
/// range.
template <typename T>
void multiply_quantized(const EvalContext& context, const Groups& groups) {
  const Quantization& input = context.input(0).quantization;
  const double output_scale = context.output().quantization.scale();
  const auto count = static_cast<double>(groups.reduced.count);
  const QuantizedOutput quantized(context.output());
  if (count == 0) {
    std::fill_n(context.out<T>(), groups.kept.count,
                quantized.store<T>(saturate<int32_t>(std::round(1 / output_scale))));
    return;
  }
  const auto step = FixedMultiplier::from(input.scale() / std::pow(output_scale, 1 / count));
  const int32_t zero_point = input.zero_point();
  groups.for_each([&](int64_t at, const auto& for_each) {
    int64_t product = 1;
    bool first = true;
    for_each([&](int64_t from) {
      product *= context.in<T>(0)[from] - zero_point;
      if (!std::exchange(first, false)) product = rescale_wide(product, step);
    });
    context.out<T>()[at] = quantized.store<T>(rescale_wide(product, step));
  });
}

void fold_booleans(ReduceKind kind, const EvalContext& context, const Groups& groups) {
  const bool needs_all =
      kind == ReduceKind::all || kind == ReduceKind::min || kind == ReduceKind::prod;
  groups.for_each([&](int64_t at, const auto& for_each) {
    int64_t count = 0;
    for_each([&](int64_t from) { count += context.in<uint8_t>(0)[from] != 0 ? 1 : 0; });
    context.out<bool>()[at] = needs_all ? count == groups.reduced.count : count > 0;
  });
}

void check_types(ReduceKind kind, const Operands& operands) {
  using enum DType;
  if (operands.input(1).dtype != int32) refuse_types(operands);
  const bool is_logical = kind == ReduceKind::all || kind == ReduceKind::any;
  if (!is_logical && operands.output().dtype == float64)
    return expect_shared_type(operands, 1, {float64});
  switch (kind) {
    case ReduceKind::all:
    case ReduceKind::any:
      return expect_shared_type(operands, 1, {boolean});
    case ReduceKind::mean:
      return expect_shared_type(operands, 1, {float32, int32, int64}, {int8, uint8, int16});
    case ReduceKind::prod:
      return expect_shared_type(operands, 1, {boolean, float32, int8, uint8, int16, int32, int64},
                                {int8, int16});
    case ReduceKind::sum:
      return expect_shared_type(operands, 1, {boolean, float32, int32, int64},
                                {int8, uint8, int16});
    case ReduceKind::max:
    case ReduceKind::min:
      break;
  }
  expect_one_type(operands, 1, {boolean, float32, int8, uint8, int16, int32, int64});
  const Quantization& input = operands.input(0).quantization;
  const Quantization& output = operands.output().quantization;
  if (input.is_per_channel() || input.scales != output.scales ||
      input.zero_points != output.zero_points) {
    fail(ErrorCode::unsupported, "its input and output must share one scale and zero point");
  }
}

}  // namespace

uint32_t reduced_axes(std::span<const int32_t> axes, int rank) noexcept {
  uint32_t mask = 0;
  for (const int32_t axis : axes) {
    if (axis >= -rank && axis < rank) mask |= 1U << from_front(axis, rank);
  }
  return mask;
}

std::string_view Reduce::op_name() const noexcept {
  // clang-format off
  switch (kind) {
    case ReduceKind::all:  return "reduce_all";
    case ReduceKind::any:  return "reduce_any";
    case ReduceKind::max:  return "reduce_max";
    case ReduceKind::mean: return "reduce_mean";
    case ReduceKind::min:  return "reduce_min";
    case ReduceKind::prod: return "reduce_prod";
    case ReduceKind::sum:  return "reduce_sum";
  }
  // clang-format on
  return {};
}

void Reduce::list_attributes(Attributes& list) const { list.add("keep_dims", keep_dims); }

void Reduce::infer(InferContext& context) const {
  context.expect_operands(2);
  check_types(kind, context);
  const TensorInfo& input = context.input(0);
  uint32_t axes = 0;
  for (const int64_t axis : context.known_integers(1)) {
    if (input.shape.rank() == 0) break;  // Converters reduce a scalar along axis 0 or -1.
    check_axis(axis, input.shape);
    axes |= 1U << from_front(axis, input.shape.rank());
  }
  context.output_shapes[0] = reduced_shape(input.shape, axes, keep_dims);
}

Status Reduce::evaluate(const EvalContext& context) const noexcept {
  const Groups groups = groups_of(context);
  const TensorInfo& output = context.output();
  if (output.dtype == DType::boolean) {
    fold_booleans(kind, context, groups);
  } else if (output.is_quantized() && kind != ReduceKind::max && kind != ReduceKind::min) {
    visit_among<int8_t, uint8_t, int16_t>(output.dtype, [&]<typename T>(T) {
      if (kind == ReduceKind::prod) return multiply_quantized<T>(context, groups);
      add_quantized<T>(*this, context, groups);
    });
  } else {
    visit_among<float, double, int8_t, uint8_t, int16_t, int32_t, int64_t>(
        output.dtype, [&]<typename T>(T) {
          groups.for_each([&](int64_t at, const auto& for_each) {
            context.out<T>()[at] = fold(kind, context.in<T>(0), groups.reduced.count, for_each);
          });
        });
  }
  return {};
}

void Reduce::bound(const BoundContext& context) const {
  const Groups groups = groups_of(context);
  groups.for_each([&](int64_t at, const auto& for_each) {
    context.output_errors[0][at] = bound_fold(kind, context, groups.reduced.count, for_each);
  });
}

FixedMultiplier Reduce::multiplier(const Operands& operands, int64_t count) const noexcept {
  const FixedMultiplier ratio = float64_ratio(operands.input(0), operands.output());
  if (kind != ReduceKind::mean || count == 0) return ratio;
  // The shift takes as much of the division as it can, and the mantissa the rest, truncated.
  const int whole_bits = 63 - std::countl_zero(static_cast<uint64_t>(count));
  const int bits = std::min({whole_bits, 32, 31 + ratio.shift});
  return {static_cast<int32_t>((int64_t{ratio.mantissa} << bits) / count), ratio.shift - bits};
}

void ArgMax::list_attributes(Attributes& list) const { list.add("smallest", smallest); }

void ArgMax::infer(InferContext& context) const {
  context.expect_operands(2);
  const TensorInfo& input = context.input(0);
  const DType index_type = context.output().dtype;
  const bool comparable = is_8_bit(input.dtype) || input.dtype == DType::float32 ||
                          input.dtype == DType::float64 || input.dtype == DType::int32 ||
                          input.dtype == DType::int64 || input.dtype == DType::boolean;
  if (!comparable || (index_type != DType::int32 && index_type != DType::int64)) {
    refuse_types(context);
  }
  expect_no_channel_scales(context, 1);
  const std::vector<int64_t> axes = context.known_integers(1);
  if (axes.size() != 1) fail(ErrorCode::invalid_model, "it has {} axes and takes 1", axes.size());
  check_axis(axes[0], input.shape);
  const int axis = from_front(axes[0], input.shape.rank());
  if (input.shape[axis] == 0) {
    fail(ErrorCode::invalid_model, "axis {} of shape {} is empty, so no value is the {}", axis,
         to_string(input.shape), smallest ? "smallest" : "largest");
  }
  context.output_shapes[0] = reduced_shape(input.shape, 1U << axis, /*keep_dims=*/false);
}

Status ArgMax::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& input = context.input(0);
  const int axis = from_front(context.integer(1, 0), input.shape.rank());
  const int64_t length = input.shape[axis];
  const int64_t stride = input.shape.strides()[axis];
  const DType stored = input.dtype == DType::boolean ? DType::uint8 : input.dtype;
  visit_among<float, double, int8_t, uint8_t, int32_t, int64_t>(stored, [&]<typename T>(T) {
    for (int64_t at = 0; at < context.output().shape.element_count(); ++at) {
      const T* values = context.in<T>(0) + at / stride * length * stride + at % stride;
      int64_t best = 0;
      for (int64_t i = 1; i < length; ++i) {
        const T value = values[i * stride];
        if (smallest ? value < values[best * stride] : value > values[best * stride]) best = i;
      }
      visit_among<int32_t, int64_t>(context.output().dtype, [&]<typename Position>(Position) {
        context.out<Position>()[at] = static_cast<Position>(best);
      });
    }
  });
  return {};
}

}  // namespace ferrule::ops

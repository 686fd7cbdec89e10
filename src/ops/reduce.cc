#include "ops/reduce.h"

#include <bit>
#include <vector>

#include "base/fail.h"
#include "ops/broadcast.h"
#include "ops/statistics.h"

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
  Index extents;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!has_axis(axes, axis)) {
      extents.push_back(shape[axis]);
    } else if (keep_dims) {
      extents.push_back(1);
    }
  }
  return Shape(extents);
}

/// Some of a tensor's axes.
struct AxisSet {
  Index extents;
  Index strides;
  int64_t count = 1;

  AxisSet(const Shape& shape, uint32_t axes) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!has_axis(axes, axis)) continue;
      extents.push_back(shape[axis]);
      strides.push_back(shape.strides()[axis]);
      count *= shape[axis];
    }
  }

  template <typename Visitor>
  void for_each(int64_t origin, const Visitor& visit) const {
    for_each_offset(extents, strides, strides, [&](int64_t at, int64_t) { visit(origin + at); });
  }
};

/// The input's elements, in one group for each output.
struct Groups {
  AxisSet kept;
  AxisSet reduced;

  Groups(const Shape& shape, uint32_t axes) : kept(shape, ~axes), reduced(shape, axes) {}

  /// Calls `visit(output_at, for_each)`, with a group as ops/statistics.h takes it.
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

template <typename T>
void add_up(const Reduce& reduce, const EvalContext& context, const Groups& groups) {
  const int64_t count = groups.reduced.count;
  const int64_t divisor = reduce.kind == ReduceKind::mean ? count : 1;
  const int64_t zero_total = count * context.input(0).quantization.zero_point();
  const FixedMultiplier multiplier = reduce.multiplier(context, count);
  const QuantizedOutput quantized(context.output());
  groups.for_each([&](int64_t at, const auto& for_each) {
    const auto total = total_of(context.in<T>(0), for_each);
    T& result = context.out<T>()[at];
    if constexpr (std::is_floating_point_v<T>) {
      result = static_cast<T>(total / static_cast<double>(divisor));
    } else if constexpr (sizeof(T) == 1) {
      result = quantized.store<T>(multiplier.apply(static_cast<int32_t>(total - zero_total)));
    } else {
      result = static_cast<T>(total / std::max<int64_t>(divisor, 1));
    }
  });
}

}  // namespace

uint32_t reduced_axes(std::span<const int32_t> axes, int rank) noexcept {
  uint32_t mask = 0;
  for (const int32_t axis : axes) {
    if (axis >= -rank && axis < rank) mask |= 1U << from_front(axis, rank);
  }
  return mask;
}

void Reduce::infer(InferContext& context) const {
  context.expect_operands(2);
  expect_one_type(context, 1,
                  {DType::float32, DType::int8, DType::uint8, DType::int32, DType::int64});
  if (context.input(1).dtype != DType::int32) refuse_types(context);
  const TensorInfo& input = context.input(0);
  if (kind != ReduceKind::max) {
    expect_8_bit_scales(context, 1);
  } else if (input.quantization.is_per_channel() ||
             input.quantization.scales != context.output().quantization.scales ||
             input.quantization.zero_points != context.output().quantization.zero_points) {
    fail(ErrorCode::unsupported, "its input and output must share one scale and zero point");
  }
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
  visit_among<float, int8_t, uint8_t, int32_t, int64_t>(context.output().dtype, [&]<typename T>(T) {
    if (kind != ReduceKind::max) return add_up<T>(*this, context, groups);
    groups.for_each([&](int64_t at, const auto& for_each) {
      context.out<T>()[at] = largest_of(context.in<T>(0), for_each);
    });
  });
  return {};
}

void Reduce::bound(const BoundContext& context) const {
  const Groups groups = groups_of(context);
  groups.for_each([&](int64_t at, const auto& for_each) {
    context.output_errors[0][at] =
        kind == ReduceKind::max
            ? bound_largest(context, for_each)
            : bound_total(context, groups.reduced.count, kind == ReduceKind::mean, for_each);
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

void ArgMax::infer(InferContext& context) const {
  context.expect_operands(2);
  const TensorInfo& input = context.input(0);
  const DType index_type = context.output().dtype;
  const bool comparable = is_8_bit(input.dtype) || input.dtype == DType::float32 ||
                          input.dtype == DType::int32 || input.dtype == DType::boolean;
  if (!comparable || (index_type != DType::int32 && index_type != DType::int64)) {
    refuse_types(context);
  }
  expect_no_channel_scales(context, 1);
  const std::vector<int64_t> axes = context.known_integers(1);
  if (axes.size() != 1) fail(ErrorCode::invalid_model, "it has {} axes and takes 1", axes.size());
  check_axis(axes[0], input.shape);
  const int axis = from_front(axes[0], input.shape.rank());
  if (input.shape[axis] == 0) {
    fail(ErrorCode::invalid_model, "axis {} of shape {} is empty, so no value is the largest", axis,
         to_string(input.shape));
  }
  context.output_shapes[0] = reduced_shape(input.shape, 1U << axis, /*keep_dims=*/false);
}

Status ArgMax::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& input = context.input(0);
  const int axis = from_front(context.integer(1, 0), input.shape.rank());
  const int64_t length = input.shape[axis];
  const int64_t stride = input.shape.strides()[axis];
  const DType stored = input.dtype == DType::boolean ? DType::uint8 : input.dtype;
  visit_among<float, int8_t, uint8_t, int32_t>(stored, [&]<typename T>(T) {
    for (int64_t at = 0; at < context.output().shape.element_count(); ++at) {
      const T* values = context.in<T>(0) + at / stride * length * stride + at % stride;
      int64_t best = 0;
      for (int64_t i = 1; i < length; ++i) {
        if (values[i * stride] > values[best * stride]) best = i;
      }
      visit_among<int32_t, int64_t>(context.output().dtype, [&]<typename Position>(Position) {
        context.out<Position>()[at] = static_cast<Position>(best);
      });
    }
  });
  return {};
}

}  // namespace ferrule::ops

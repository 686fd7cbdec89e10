#include "ops/spatial/pool_nd.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/reduction/group_statistics.h"

namespace ferrule::ops {
namespace {

Window window_of(const PoolNd& pool, const PoolNd::Axis& axis) noexcept {
  return {.stride = {axis.stride, 1},
          .dilation = {axis.dilation, 1},
          .padding = pool.padding,
          .rows = axis.explicit_padding,
          .rounds_up = pool.rounds_up,
          .pads_first = pool.pads_first};
}

WindowAxis place(const PoolNd& pool, const PoolNd::Axis& axis, int64_t input) noexcept {
  if (axis.adaptive_count > 0) {
    return {input, axis.adaptive_count, divide_up(input, int64_t{axis.adaptive_count}) + 1};
  }
  return window_of(pool, axis).place({1, input, 1, 1}, axis.size, 1).y;
}

/// What one window covers of one axis.
struct AxisCoverage {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
  int64_t count_with_padding = 0;
};

AxisCoverage coverage_of(const WindowAxis& axis, bool is_adaptive, int64_t position) noexcept {
  if (is_adaptive) {
    const int64_t first = position * axis.input / axis.output;
    const int64_t count = divide_up((position + 1) * axis.input, axis.output) - first;
    return {first, 1, count, count};
  }
  const TapRange taps = axis.taps_inside(position);
  const int64_t room = axis.input + axis.pad_after - axis.source(position, 0);
  return {axis.source(position, taps.first), axis.dilation, taps.size(),
          std::min(axis.kernel, divide_up(room, axis.dilation))};
}

/// The inputs under one window. It can be called as ops/reduction/group_statistics.h expects.
struct WindowInputs {
  const Shape& input;
  /// The position among [N, C].
  int64_t plane = 0;
  /// By axis of the input.
  std::array<AxisCoverage, kMaxRank> sides{};
  int64_t count = 1;
  int64_t divisor = 1;

  template <typename Take>
  void operator()(const Take& take, int axis, int64_t outer) const noexcept {
    const AxisCoverage& side = sides[static_cast<size_t>(axis)];
    for (int64_t i = 0; i < side.count; ++i) {
      const int64_t at = outer * input[axis] + side.first + i * side.step;
      axis + 1 == input.rank() ? take(at) : (*this)(take, axis + 1, at);
    }
  }
  template <typename Take>
  void operator()(const Take& take) const noexcept {
    (*this)(take, 2, plane);
  }
};

template <typename Visitor>
void for_each_nd_window(const PoolNd& pool, const Operands& operands,
                        const Visitor& visit) noexcept {
  const Shape& input = operands.input(0).shape;
  std::array<WindowAxis, kMaxRank> placed;
  for (size_t i = 0; i < pool.axes.size(); ++i) {
    placed[i] = place(pool, pool.axes[i], input[static_cast<int>(i) + 2]);
  }
  for (int64_t at = 0; at < operands.output().shape.element_count(); ++at) {
    WindowInputs inputs{input, at};
    for (size_t i = pool.axes.size(); i-- > 0;) {
      const AxisCoverage side =
          coverage_of(placed[i], pool.axes[i].adaptive_count > 0, inputs.plane % placed[i].output);
      inputs.sides[i + 2] = side;
      inputs.plane /= placed[i].output;
      inputs.count *= side.count;
      inputs.divisor *= pool.counts_padding ? side.count_with_padding : side.count;
    }
    visit(at, inputs);
  }
}

double norm_of(const float* values, const WindowInputs& inputs, double exponent) noexcept {
  double total = 0;
  inputs([&](int64_t at) { total += std::pow(std::abs(double{values[at]}), exponent); });
  return std::pow(total, 1 / exponent);
}

int64_t position_of_largest(const float* values, const WindowInputs& inputs,
                            bool column_major) noexcept {
  int64_t best = -1;
  inputs([&](int64_t at) {
    if (best < 0 || values[at] > values[best] || std::isnan(values[at])) best = at;
  });
  if (!column_major || best < 0) return best;
  int64_t within = 0;
  for (int axis = inputs.input.rank() - 1; axis >= 2; --axis) {
    within = within * inputs.input[axis] + best % inputs.input[axis];
    best /= inputs.input[axis];
  }
  return best * inputs.input.product(2, inputs.input.rank()) + within;
}

}  // namespace

std::string_view PoolNd::op_name() const noexcept {
  // clang-format off
  switch (kind) {
    case PoolNdKind::average: return "average_pool_nd";
    case PoolNdKind::max:     return "max_pool_nd";
    case PoolNdKind::norm:    return "norm_pool_nd";
  }
  // clang-format on
  return {};
}

void PoolNd::list_attributes(Attributes& list) const {
  const auto add_per_axis = [&](std::string_view name, const auto& value_of) {
    std::vector<int32_t> values(axes.size());
    std::ranges::transform(axes, values.begin(), value_of);
    list.add(name, values);
  };
  add_per_axis("size", [](const Axis& axis) { return axis.size; });
  add_per_axis("stride", [](const Axis& axis) { return axis.stride; });
  add_per_axis("dilation", [](const Axis& axis) { return axis.dilation; });
  add_per_axis("pad_before", [](const Axis& axis) { return axis.explicit_padding.before; });
  add_per_axis("pad_after", [](const Axis& axis) { return axis.explicit_padding.after; });
  add_per_axis("adaptive_count", [](const Axis& axis) { return axis.adaptive_count; });
  list.add("padding", enumerator_name(padding));
  list.add("rounds_up", rounds_up);
  list.add("pads_first", pads_first);
  list.add("counts_padding", counts_padding);
  list.add("exponent", exponent);
  list.add("column_major", column_major);
}

void PoolNd::infer(InferContext& context) const {
  const bool has_positions = kind == PoolNdKind::max && context.output_count() == 2;
  context.expect_operands(1, 0, has_positions ? 2 : 1);
  expect_one_type(context, 1, {DType::float32});
  if (has_positions && context.output(1).dtype != DType::int64) refuse_types(context);
  const Shape& input = context.input(0).shape;
  if (axes.empty() || input.rank() != std::ssize(axes) + 2) {
    fail(ErrorCode::invalid_model, "a window of {} axes does not fit the input {}", axes.size(),
         to_string(input));
  }
  Index dimensions = {input[0], input[1]};
  double reads = static_cast<double>(input.product(0, 2));
  double taps = 1;
  for (const Axis& axis : axes) {
    const int64_t dimension = input[dimensions.rank()];
    if (dimension > int64_t{1} << 31) fail(ErrorCode::unsupported, "an axis is longer than 2^31");
    if (axis.adaptive_count <= 0)
      window_of(*this, axis).validate({1, dimension, 1, 1}, axis.size, 1);
    const WindowAxis placed = place(*this, axis, dimension);
    dimensions.push_back(placed.output);
    reads *= static_cast<double>(placed.output * std::min(placed.kernel, dimension));
    taps *= static_cast<double>(placed.kernel);
  }
  if (std::max(reads, taps) > 0x1p36) {
    fail(ErrorCode::unsupported, "its windows cover {:.2g} values, over the limit of 2^36",
         std::max(reads, taps));
  }
  std::ranges::fill(context.output_shapes, Shape(dimensions));
}

Status PoolNd::evaluate(const EvalContext& context) const noexcept {
  const float* input = context.in<float>(0);
  for_each_nd_window(*this, context, [&](int64_t at, const WindowInputs& inputs) {
    float& result = context.out<float>()[at];
    if (kind == PoolNdKind::max) {
      result = largest_of(input, inputs);
    } else if (kind == PoolNdKind::average) {
      const auto divisor = static_cast<double>(std::max<int64_t>(inputs.divisor, 1));
      result = static_cast<float>(total_of(input, inputs) / divisor);
    } else {
      result = static_cast<float>(norm_of(input, inputs, exponent));
    }
    if (context.output_count() == 2) {
      context.out<int64_t>(1)[at] = position_of_largest(input, inputs, column_major);
    }
  });
  return {};
}

void PoolNd::bound(const BoundContext& context) const {
  for_each_nd_window(*this, context, [&](int64_t at, const WindowInputs& inputs) {
    float& error = context.output_errors[0][at];
    if (kind == PoolNdKind::max) {
      error = bound_largest(context, inputs);
    } else if (kind == PoolNdKind::average) {
      error = bound_total(context, std::max<int64_t>(inputs.divisor, 1), /*mean=*/true, inputs);
    } else {
      // A norm moves by at most the norm of the errors. The rounded exponent of the root is
      // magnified by the result's logarithm.
      const float* errors = context.input_errors[0];
      const double result = context.out<float>()[at];
      const double root = kUnitRoundoff * std::abs(std::log(result + kUnderflowError));
      error = rounded_bound(result, errors == nullptr ? 0 : norm_of(errors, inputs, exponent),
                            context.sum_error(inputs.count) + 2 * kPolynomialError + root);
    }
  });
}

}  // namespace ferrule::ops

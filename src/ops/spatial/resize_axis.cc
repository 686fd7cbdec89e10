#include "ops/spatial/resize_axis.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/op.h"
#include "ops/movement/common.h"
#include "ops/spatial/interpolated_value.h"
#include "ops/spatial/resize_line.h"

namespace ferrule::ops {
namespace {

template <typename Visitor>
void for_each_blend(const ResizeAxis& op, const EvalContext& context, const float* errors,
                    const Visitor& visit) noexcept {
  const ResizeLine line(op, context);
  for (int64_t row = 0; row < line.outer * line.output; ++row) {
    const std::optional<float> source = line.source(row % line.output);
    for (int64_t i = 0; i < line.inner; ++i) {
      Blend blend(context, errors);
      if (source) {
        line.for_each_tap(*source, [&](int64_t index, double weight) {
          blend.add((row / line.output * line.input + index) * line.inner + i, weight);
        });
      } else {
        blend.add_constant(op.method.outside_value);
      }
      visit(row * line.inner + i, blend);
    }
  }
}

bool only_moves(const ResizeMethod& method) noexcept {
  return method.interpolation == Interpolation::nearest && method.map != SourceMap::crop;
}

void expect_floats(const Operands& operands, size_t i, int64_t count) {
  if (!operands.has_input(i)) fail(ErrorCode::invalid_model, "it lacks a size, scale or region");
  const TensorInfo& info = operands.input(i);
  if (info.dtype != DType::float32 || info.shape.element_count() != count) {
    fail(ErrorCode::invalid_model, "its scale or region is {} and must be {} float32",
         to_string(info), count);
  }
}

}  // namespace

double cubic_weight(double distance, double coefficient) noexcept {
  const double d = std::abs(distance);
  if (d <= 1) return 1 + d * d * ((coefficient + 2) * d - coefficient - 3);
  return d < 2 ? coefficient * (d - 1) * (d - 2) * (d - 2) : 0;
}

void ResizeAxis::list_attributes(Attributes& list) const {
  list.add("axis", axis);
  list.add("interpolation", enumerator_name(method.interpolation));
  list.add("map", enumerator_name(method.map));
  list.add("nearest", enumerator_name(method.nearest));
  list.add("cubic_coefficient", method.cubic_coefficient);
  list.add("excludes_outside", method.excludes_outside);
  list.add("antialias", method.antialias);
  list.add("outside_value", method.outside_value);
}

void ResizeAxis::infer(InferContext& context) const {
  context.expect_operands(1, 3);
  const TensorInfo& data = context.input(0);
  expect_one_type(context, 1, {only_moves(method) ? data.dtype : DType::float32});
  if (context.has_input(kDimension)) movement::expect_integers(context, kDimension, 1);
  if (context.has_input(kScale) || !context.has_input(kDimension))
    expect_floats(context, kScale, 1);
  if (method.map == SourceMap::crop) expect_floats(context, kRegion, 2);
  if (axis < 0 || axis >= data.shape.rank()) {
    fail(ErrorCode::invalid_model, "{} has no axis {}", to_string(data.shape), axis);
  }
  Index dimensions = data.shape.extents();
  dimensions[axis] =
      context.has_input(kDimension)
          ? context.known_integers(kDimension)[0]
          : resized_dimension(dimensions[axis], context.known_value(kScale).values<float>()[0]);
  if (data.shape[axis] == 0 && dimensions[axis] != 0) {
    fail(ErrorCode::invalid_model, "an empty axis cannot be resized to {}", dimensions[axis]);
  }
  context.output_shapes[0] = Shape(dimensions);
}

Status ResizeAxis::evaluate(const EvalContext& context) const noexcept {
  if (context.output().shape.element_count() == 0) return {};
  const ResizeLine line(*this, context);
  if (const Status status = line.check(); !status.ok()) return status;
  if (!only_moves(method)) {
    for_each_blend(*this, context, nullptr, [&](int64_t at, const Blend& blend) {
      context.out<float>()[at] = blend.value();
    });
    return {};
  }
  const auto run = line.inner * static_cast<int64_t>(dtype_size(context.output().dtype));
  for (int64_t row = 0; row < line.outer * line.output; ++row) {
    const int64_t index = line.nearest(line.source(row % line.output).value_or(0));
    std::memcpy(context.out<std::byte>() + row * run,
                context.in<std::byte>(0) + (row / line.output * line.input + index) * run,
                static_cast<size_t>(run));
  }
  return {};
}

void ResizeAxis::bound(const BoundContext& context) const {
  if (context.output().shape.element_count() == 0) return;
  if (only_moves(method)) return pass_on_largest_error(context);
  const double shift = position_error(context.input(0).shape[axis]);
  for_each_blend(*this, context, context.input_errors[0], [&](int64_t at, const Blend& blend) {
    context.output_errors[0][at] = blend.bound(context, shift);
  });
}

std::string_view enumerator_name(Interpolation value) noexcept {
  // clang-format off
  switch (value) {
    case Interpolation::nearest: return "nearest";
    case Interpolation::linear:  return "linear";
    case Interpolation::cubic:   return "cubic";
  }
  // clang-format on
  return {};
}

}  // namespace ferrule::ops

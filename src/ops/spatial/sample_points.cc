#include "ops/spatial/sample_points.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/movement/common.h"
#include "ops/spatial/interpolated_value.h"
#include "ops/spatial/sample_taps.h"

namespace ferrule::ops {
namespace {

/// Calls `visit(output_at, point, blend)`, where `point` counts the grid's positions.
template <typename Visitor>
void sample_grid(const GridSample& op, const EvalContext& context, const float* errors,
                 const Visitor& visit) noexcept {
  const Shape& output = context.output().shape;
  if (output.element_count() == 0) return;
  const int64_t channels = output.back();
  const int64_t points = output.product(1, output.rank() - 1);
  for (int64_t point = 0; point < output[0] * points; ++point) {
    const GridPoint taps(op, context.input(0).shape, context.in<float>(1), point / points, point);
    for (int64_t channel = 0; channel < channels; ++channel) {
      Blend blend(context, errors);
      taps.for_each_tap(
          [&](int64_t pixel, double weight) { blend.add(pixel * channels + channel, weight); });
      visit(point * channels + channel, point, blend);
    }
  }
}

Blend pool_bin(const RoiAlign& op, const EvalContext& context, const float* errors,
               const AlignedRegion& region, int64_t bin, int64_t channel) noexcept {
  const int64_t channels = context.output().shape.back();
  const auto count = static_cast<double>(region.samples_per_bin());
  const Blend empty(context, errors);
  Blend result = empty;
  bool is_first = true;
  const auto offer = [&](const Blend& corner) {
    if (std::exchange(is_first, false) || corner.value() > result.value()) result = corner;
  };
  region.for_each_sample(bin, [&](const auto& for_each_tap) {
    bool is_outside = true;
    for_each_tap([&](int64_t pixel, double weight) {
      is_outside = false;
      if (!op.takes_largest) return result.add(pixel * channels + channel, weight / count);
      Blend corner = empty;
      corner.add(pixel * channels + channel, weight);
      offer(corner);
    });
    if (op.takes_largest && is_outside) offer(empty);
  });
  return result;
}

/// Calls `visit(output_at, region, blend)`.
template <typename Visitor>
Status pool_regions(const RoiAlign& op, const EvalContext& context, const float* errors,
                    const Visitor& visit) noexcept {
  const Shape& output = context.output().shape;
  int64_t at = 0;
  for (int64_t number = 0; number < output[0]; ++number) {
    const AlignedRegion region(op, context, number);
    if (const Status status = region.check(); !status.ok()) return status;
    for (int64_t i = 0; i < output.product(1, 4); ++i)
      visit(at++, number, pool_bin(op, context, errors, region, i / output[3], i % output[3]));
  }
  return {};
}

int64_t work_of(const Operands& operands, int64_t terms) {
  return checked_multiply(operands.output().shape.element_count(), terms)
      .value_or(std::numeric_limits<int64_t>::max());
}

std::string_view enumerator_name(GridBorder value) noexcept {
  // clang-format off
  switch (value) {
    case GridBorder::zeros:      return "zeros";
    case GridBorder::edge:       return "edge";
    case GridBorder::reflection: return "reflection";
  }
  // clang-format on
  return {};
}

std::string_view enumerator_name(GridUnits value) noexcept {
  // clang-format off
  switch (value) {
    case GridUnits::edges:   return "edges";
    case GridUnits::centres: return "centres";
    case GridUnits::indices: return "indices";
  }
  // clang-format on
  return {};
}

}  // namespace

void GridSample::list_attributes(Attributes& list) const {
  list.add("interpolation", enumerator_name(interpolation));
  list.add("border", enumerator_name(border));
  list.add("units", enumerator_name(units));
}

void GridSample::infer(InferContext& context) const {
  context.expect_operands(2);
  expect_one_type(context, 2, {DType::float32});
  const Shape& input = context.input(0).shape;
  const Shape& grid = context.input(1).shape;
  if (input.rank() < 3 || grid.rank() != input.rank() || grid[0] != input[0] ||
      grid.back() != input.rank() - 2) {
    fail(ErrorCode::invalid_model, "the grid {} does not list positions in the input {}",
         to_string(grid), to_string(input));
  }
  Index dimensions = grid.extents();
  dimensions[grid.rank() - 1] = input.back();
  context.output_shapes[0] = Shape(dimensions);
}

Status GridSample::evaluate(const EvalContext& context) const noexcept {
  sample_grid(*this, context, nullptr, [&](int64_t at, int64_t /*point*/, const Blend& blend) {
    context.out<float>()[at] = blend.value();
  });
  return {};
}

void GridSample::bound(const BoundContext& context) const {
  const Shape& input = context.input(0).shape;
  const int count = input.rank() - 2;
  const auto bound_one = [&](int64_t at, int64_t point, const Blend& blend) {
    double shift = 0;
    for (int i = 0; i < count; ++i) {
      const int64_t dimension = input[count - i];
      const double per_unit = units == GridUnits::indices ? 1 : static_cast<double>(dimension) / 2;
      shift += position_error(dimension) + per_unit * context.input_error(1, point * count + i);
    }
    context.output_errors[0][at] = blend.bound(context, shift);
  };
  sample_grid(*this, context, context.input_errors[0], bound_one);
}

int64_t GridSample::macs(const Operands& operands) const {
  const int bits = static_cast<int>(interpolation) * (operands.input(0).shape.rank() - 2);
  return work_of(operands, int64_t{1} << bits);
}

void RoiAlign::list_attributes(Attributes& list) const {
  list.add("size", size);
  list.add("scale", scale);
  list.add("samples", samples);
  list.add("half_pixel", half_pixel);
  list.add("takes_largest", takes_largest);
}

void RoiAlign::infer(InferContext& context) const {
  context.expect_operands(3);
  expect_one_type(context, 2, {DType::float32});
  const Shape& image = context.input(0).shape;
  const Shape& regions = context.input(1).shape;
  if (image.rank() != 4 || regions.rank() != 2 || regions[1] != 4) {
    fail(ErrorCode::invalid_model, "image {} and regions {} must be [N, H, W, C] and [R, 4]",
         to_string(image), to_string(regions));
  }
  if (size.height < 1 || size.width < 1 || samples < 0 || samples > 1024) {
    fail(ErrorCode::invalid_model, "it cannot take {} samples of each of {}x{} bins", samples,
         size.height, size.width);
  }
  movement::expect_integers(context, 2, regions[0]);
  context.output_shapes[0] = {regions[0], size.height, size.width, image[3]};
}

Status RoiAlign::evaluate(const EvalContext& context) const noexcept {
  return pool_regions(*this, context, nullptr, [&](int64_t at, int64_t, const Blend& blend) {
    context.out<float>()[at] = blend.value();
  });
}

void RoiAlign::bound(const BoundContext& context) const {
  const Shape& image = context.input(0).shape;
  const auto bound_one = [&](int64_t at, int64_t region, const Blend& blend) {
    double shift = position_error(image[1] + image[2]);
    for (int i = 0; i < 4; ++i) shift += std::abs(scale) * context.input_error(1, 4 * region + i);
    context.output_errors[0][at] = blend.bound(context, shift);
  };
  static_cast<void>(pool_regions(*this, context, context.input_errors[0], bound_one));
}

int64_t RoiAlign::macs(const Operands& operands) const {
  return work_of(operands, 4 * std::max<int64_t>(int64_t{samples} * samples, 1));
}

}  // namespace ferrule::ops

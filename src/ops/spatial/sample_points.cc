#include "ops/spatial/sample_points.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/movement/common.h"
#include "ops/quantization/requantize.h"
#include "ops/spatial/interpolated_value.h"

namespace ferrule::ops {
namespace {

/// The elements of one axis that a position draws on.
struct Taps {
  std::array<int64_t, 4> indices{};
  std::array<double, 4> weights{};
  size_t count = 0;

  void add(int64_t index, double weight) noexcept {
    indices[count] = index;
    weights[count++] = weight;
  }
};

/// By axis of the input.
using AxisTaps = std::array<Taps, kMaxRank>;

/// Calls `take(at, weight)` for each combination of the taps from `axis` on.
template <typename Take>
void combine(const AxisTaps& taps, const Shape& input, int axis, int64_t outer, double weight,
             const Take& take) noexcept {
  if (axis == input.rank()) return take(outer, weight);
  const Taps& own = taps[static_cast<size_t>(axis)];
  for (size_t i = 0; i < own.count; ++i) {
    combine(taps, input, axis + 1, outer * input[axis] + own.indices[i], weight * own.weights[i],
            take);
  }
}

/// `position` brought inside an axis whose last index is `last`, unless the border is of zeros.
double fold_inside(const GridSample& op, double position, double last) noexcept {
  if (op.border == GridBorder::zeros) return position;
  const double rim = op.units == GridUnits::edges ? 0.5 : 0;
  const double span = last + 2 * rim;
  if (op.border == GridBorder::reflection && span > 0) {
    position = span - std::abs(std::fmod(std::abs(position + rim), 2 * span) - span) - rim;
  }
  return std::clamp(position, 0.0, last);
}

Taps grid_taps(const GridSample& op, float coordinate, int64_t dimension) noexcept {
  const auto length = static_cast<float>(dimension);
  float exact = coordinate;
  if (op.units == GridUnits::edges) exact = ((coordinate + 1) * length - 1) / 2;
  if (op.units == GridUnits::centres) exact = (coordinate + 1) / 2 * (length - 1);
  Taps taps;
  if (std::isnan(exact) || dimension == 0) return taps;
  const auto last = static_cast<double>(dimension - 1);
  const auto add = [&](double index, double weight) {
    index = fold_inside(op, index, last);
    if (index >= 0 && index <= last) taps.add(static_cast<int64_t>(index), weight);
  };
  double position = std::clamp<double>(exact, -0x1p40, 0x1p40);
  // A cubic filter applies the border rule to each tap; the others apply it to their centre.
  if (op.interpolation != Interpolation::cubic) position = fold_inside(op, position, last);
  const double below = std::floor(position);
  if (op.interpolation == Interpolation::nearest) {
    add(std::nearbyint(position), 1);
  } else if (op.interpolation == Interpolation::linear) {
    add(below, 1 - (position - below));
    add(below + 1, position - below);
  } else {
    for (int i = -1; i <= 2; ++i) add(below + i, cubic_weight(below + i - position, -0.75));
  }
  return taps;
}

/// Calls `visit(output_at, point, blend)`, where `point` counts the grid's positions.
template <typename Visitor>
void sample_grid(const GridSample& op, const EvalContext& context, const float* errors,
                 const Visitor& visit) noexcept {
  if (context.output().shape.element_count() == 0) return;
  const Shape& input = context.input(0).shape;
  const int rank = input.rank();
  const int64_t points = context.output().shape.product(2, rank);
  for (int64_t point = 0; point < input[0] * points; ++point) {
    const float* coordinate = context.in<float>(1) + point * (rank - 2);
    AxisTaps taps;
    for (int axis = rank - 1; axis >= 2; --axis) {
      taps[static_cast<size_t>(axis)] = grid_taps(op, *coordinate++, input[axis]);
    }
    for (int64_t channel = 0; channel < input[1]; ++channel) {
      const int64_t plane = point / points * input[1] + channel;
      Blend blend(context, errors);
      combine(taps, input, 2, plane, 1, [&](int64_t at, double weight) { blend.add(at, weight); });
      visit(plane * points + point % points, point, blend);
    }
  }
}

/// One axis of a region, divided into bins.
class Bins {
 public:
  Bins(const RoiAlign& op, float from, float to, int64_t count, int64_t dimension) noexcept
      : start_(from * op.scale - (op.half_pixel ? 0.5F : 0.0F)), dimension_(dimension) {
    const float length = (to - from) * op.scale;
    width_ = (op.half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(count);
    samples = op.samples > 0 ? op.samples : std::max(saturate<int32_t>(std::ceil(width_)), 0);
  }

  /// Whether the region is so much larger than the image that sampling it once per pixel would be
  /// nearly all waste, and could take hours.
  bool is_oversized(const RoiAlign& op, int64_t count) const noexcept {
    return op.samples <= 0 && samples * count > 16 * (dimension_ + count);
  }

  Taps taps(int64_t bin, int64_t sample) const noexcept {
    const double offset = (static_cast<double>(sample) + 0.5) / static_cast<double>(samples);
    const double position = start_ + (static_cast<double>(bin) + offset) * width_;
    Taps taps;
    if (!(position >= -1 && position <= static_cast<double>(dimension_)) || dimension_ == 0)
      return taps;
    const double inside = std::clamp(position, 0.0, static_cast<double>(dimension_ - 1));
    const auto below = static_cast<int64_t>(inside);
    const double fraction = inside - static_cast<double>(below);
    taps.add(below, 1 - fraction);
    taps.add(std::min(below + 1, dimension_ - 1), fraction);
    return taps;
  }

  int64_t samples = 0;

 private:
  float start_;
  float width_ = 0;
  int64_t dimension_;
};

Blend pool_bin(const RoiAlign& op, const EvalContext& context, const float* errors, int64_t plane,
               const std::array<Bins, 2>& bins, int64_t bin) noexcept {
  const int64_t count = bins[0].samples * bins[1].samples;
  const Blend empty(context, errors);
  Blend result = empty;
  bool is_first = true;
  const auto offer = [&](const Blend& corner) {
    if (std::exchange(is_first, false) || corner.value() > result.value()) result = corner;
  };
  AxisTaps taps;
  for (int64_t sample = 0; sample < count; ++sample) {
    taps[2] = bins[0].taps(bin / op.size.width, sample / bins[1].samples);
    taps[3] = bins[1].taps(bin % op.size.width, sample % bins[1].samples);
    if (op.takes_largest && taps[2].count * taps[3].count == 0) offer(empty);
    combine(taps, context.input(0).shape, 2, plane, 1, [&](int64_t at, double weight) {
      if (!op.takes_largest) return result.add(at, weight / static_cast<double>(count));
      Blend corner = empty;
      corner.add(at, weight);
      offer(corner);
    });
  }
  return result;
}

/// Calls `visit(output_at, region, blend)`.
template <typename Visitor>
Status pool_regions(const RoiAlign& op, const EvalContext& context, const float* errors,
                    const Visitor& visit) noexcept {
  const Shape& image = context.input(0).shape;
  const int64_t bin_count = context.output().shape.product(2, 4);
  int64_t at = 0;
  for (int64_t region = 0; region < context.output().shape[0]; ++region) {
    const int64_t batch = context.integer(2, region);
    if (batch < 0 || batch >= image[0]) return {"a region's batch index is out of range", batch};
    const float* box = context.in<float>(1) + 4 * region;
    const std::array bins = {Bins(op, box[1], box[3], op.size.height, image[2]),
                             Bins(op, box[0], box[2], op.size.width, image[3])};
    if (bins[0].is_oversized(op, op.size.height) || bins[1].is_oversized(op, op.size.width)) {
      return {"a region is over 16 times as large as the image", region};
    }
    for (int64_t plane = batch * image[1]; plane < (batch + 1) * image[1]; ++plane) {
      for (int64_t bin = 0; bin < bin_count; ++bin) {
        visit(at++, region, pool_bin(op, context, errors, plane, bins, bin));
      }
    }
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
  Index dimensions = {input[0], input[1]};
  for (int axis = 1; axis + 1 < grid.rank(); ++axis) dimensions.push_back(grid[axis]);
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
      const int64_t dimension = input[input.rank() - 1 - i];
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
    fail(ErrorCode::invalid_model, "image {} and regions {} must be [N, C, H, W] and [R, 4]",
         to_string(image), to_string(regions));
  }
  if (size.height < 1 || size.width < 1 || samples < 0 || samples > 1024) {
    fail(ErrorCode::invalid_model, "it cannot take {} samples of each of {}x{} bins", samples,
         size.height, size.width);
  }
  movement::expect_integers(context, 2, regions[0]);
  context.output_shapes[0] = {regions[0], image[1], size.height, size.width};
}

Status RoiAlign::evaluate(const EvalContext& context) const noexcept {
  return pool_regions(*this, context, nullptr, [&](int64_t at, int64_t, const Blend& blend) {
    context.out<float>()[at] = blend.value();
  });
}

void RoiAlign::bound(const BoundContext& context) const {
  const Shape& image = context.input(0).shape;
  const auto bound_one = [&](int64_t at, int64_t region, const Blend& blend) {
    double shift = position_error(image[2] + image[3]);
    for (int i = 0; i < 4; ++i) shift += std::abs(scale) * context.input_error(1, 4 * region + i);
    context.output_errors[0][at] = blend.bound(context, shift);
  };
  static_cast<void>(pool_regions(*this, context, context.input_errors[0], bound_one));
}

int64_t RoiAlign::macs(const Operands& operands) const {
  return work_of(operands, 4 * std::max<int64_t>(int64_t{samples} * samples, 1));
}

}  // namespace ferrule::ops

#include "ops/spatial/sample_taps.h"

#include <algorithm>
#include <cmath>

#include "ops/quantization/requantize.h"

namespace ferrule::ops {
namespace {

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

void add_grid_taps(const GridSample& op, float coordinate, int64_t dimension,
                   AxisTaps& taps) noexcept {
  const auto length = static_cast<float>(dimension);
  float exact = coordinate;
  if (op.units == GridUnits::edges) exact = ((coordinate + 1) * length - 1) / 2;
  if (op.units == GridUnits::centres) exact = (coordinate + 1) / 2 * (length - 1);
  if (std::isnan(exact) || dimension == 0) return;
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
}

}  // namespace

GridPoint::GridPoint(const GridSample& op, const Shape& input, const float* grid, int64_t image,
                     int64_t point) noexcept
    : input_(input), image_(image) {
  const int axes = input.rank() - 2;
  for (int i = 0; i < axes; ++i) {
    add_grid_taps(op, grid[(point + 1) * axes - 1 - i], input[1 + i],
                  taps_[static_cast<size_t>(i)]);
  }
}

Bins::Bins(const RoiAlign& op, float from, float to, int64_t count, int64_t dimension) noexcept
    : start_(from * op.scale - (op.half_pixel ? 0.5F : 0.0F)), dimension_(dimension) {
  const float length = (to - from) * op.scale;
  width_ = (op.half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(count);
  samples_ = op.samples > 0 ? op.samples : std::max(saturate<int32_t>(std::ceil(width_)), 0);
}

bool Bins::is_oversized(const RoiAlign& op, int64_t count) const noexcept {
  return op.samples <= 0 && samples_ * count > 16 * (dimension_ + count);
}

AxisTaps Bins::taps(int64_t bin, int64_t sample) const noexcept {
  const double offset = (static_cast<double>(sample) + 0.5) / static_cast<double>(samples_);
  const double position = start_ + (static_cast<double>(bin) + offset) * width_;
  AxisTaps taps{};
  if (!(position >= -1 && position <= static_cast<double>(dimension_)) || dimension_ == 0)
    return taps;
  const double inside = std::clamp(position, 0.0, static_cast<double>(dimension_ - 1));
  const auto below = static_cast<int64_t>(inside);
  const double fraction = inside - static_cast<double>(below);
  taps.add(below, 1 - fraction);
  taps.add(std::min(below + 1, dimension_ - 1), fraction);
  return taps;
}

AlignedRegion::AlignedRegion(const RoiAlign& op, const EvalContext& context,
                             int64_t number) noexcept
    : op_(op),
      input_(context.input(0).shape),
      number_(number),
      image_(context.integer(2, number)),
      rows_(op, context.in<float>(1)[4 * number + 1], context.in<float>(1)[4 * number + 3],
            op.size.height, input_[1]),
      columns_(op, context.in<float>(1)[4 * number], context.in<float>(1)[4 * number + 2],
               op.size.width, input_[2]) {}

Status AlignedRegion::check() const noexcept {
  if (image_ < 0 || image_ >= input_[0]) return {"a region's batch index is out of range", image_};
  if (rows_.is_oversized(op_, op_.size.height) || columns_.is_oversized(op_, op_.size.width))
    return {"a region is over 16 times as large as the image", number_};
  return {};
}

}  // namespace ferrule::ops

// Which pixels a GridSample or a RoiAlign blends for each result, and with what weights. The
// reference and the fast kernels share this, and differ only in how they sum.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ops/spatial/sample_points.h"

namespace ferrule::ops {

/// The elements of one axis that a position draws on.
struct AxisTaps {
  std::array<int64_t, 4> indices;
  std::array<double, 4> weights;
  size_t count = 0;

  void add(int64_t index, double weight) noexcept {
    indices[count] = index;
    weights[count++] = weight;
  }
};

/// Calls `take(pixel, weight)` for each combination of the taps of `axes` axes, which have these
/// `dimensions` and lie within position `outer` of the axes before them.
template <typename Take>
void combine_taps(const AxisTaps* taps, const int64_t* dimensions, int axes, int64_t outer,
                  double weight, const Take& take) noexcept {
  for (size_t i = 0; i < taps->count; ++i) {
    const int64_t at = outer * *dimensions + taps->indices[i];
    if (axes == 1) {
      take(at, weight * taps->weights[i]);
    } else {
      combine_taps(taps + 1, dimensions + 1, axes - 1, at, weight * taps->weights[i], take);
    }
  }
}

/// One position of a GridSample's grid, counted over all its images.
class GridPoint {
 public:
  GridPoint(const GridSample& op, const Shape& input, const float* grid, int64_t image,
            int64_t point) noexcept;

  /// Calls `take(pixel, weight)`, where `pixel` counts over all images.
  template <typename Take>
  void for_each_tap(const Take& take) const noexcept {
    combine_taps(taps_.data(), &*input_.begin() + 1, input_.rank() - 2, image_, 1, take);
  }

 private:
  const Shape& input_;
  int64_t image_;
  std::array<AxisTaps, kMaxRank - 2> taps_;
};

/// One axis of a RoiAlign's region, divided into bins.
class Bins {
 public:
  Bins(const RoiAlign& op, float from, float to, int64_t count, int64_t dimension) noexcept;

  /// Along this axis of each bin.
  int64_t samples() const noexcept { return samples_; }
  /// Whether the region is so much larger than the image that sampling it once per pixel would be
  /// nearly all waste, and could take hours.
  bool is_oversized(const RoiAlign& op, int64_t count) const noexcept;
  AxisTaps taps(int64_t bin, int64_t sample) const noexcept;

 private:
  float start_;
  float width_ = 0;
  int64_t dimension_;
  int64_t samples_ = 0;
};

/// One of a RoiAlign's regions.
class AlignedRegion {
 public:
  AlignedRegion(const RoiAlign& op, const EvalContext& context, int64_t number) noexcept;

  /// Nothing else may be called unless this is ok.
  Status check() const noexcept;
  int64_t samples_per_bin() const noexcept { return rows_.samples() * columns_.samples(); }

  /// Calls `visit(for_each_tap)` for each sample of a bin. That calls `take(pixel, weight)`, never
  /// for a sample outside the image.
  template <typename Visitor>
  void for_each_sample(int64_t bin, const Visitor& visit) const noexcept {
    std::array<AxisTaps, 2> taps;
    for (int64_t y = 0; y < rows_.samples(); ++y) {
      taps[0] = rows_.taps(bin / op_.size.width, y);
      for (int64_t x = 0; x < columns_.samples(); ++x) {
        taps[1] = columns_.taps(bin % op_.size.width, x);
        visit([&](const auto& take) {
          combine_taps(taps.data(), &*input_.begin() + 1, 2, image_, 1, take);
        });
      }
    }
  }

 private:
  const RoiAlign& op_;
  const Shape& input_;
  int64_t number_;
  int64_t image_;
  Bins rows_;
  Bins columns_;
};

}  // namespace ferrule::ops

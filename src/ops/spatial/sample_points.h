// Operators that interpolate a channels-last image at positions that are computed.
#pragma once

#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/core/context.h"
#include "ops/spatial/resize_axis.h"

namespace ferrule::ops {

/// What a GridSample's coordinates -1 and 1 stand for.
enum class GridUnits : uint8_t {
  edges,    ///< The outer edges of the first and last elements.
  centres,  ///< Their centres.
  indices,  ///< Nothing special: coordinates count elements.
};

enum class GridBorder : uint8_t { zeros, edge, reflection };

/// Inputs: float32 [N, ..., C] with r spatial axes, and a grid [N, ..., r] of as many axes, whose
/// coordinates are listed from the last axis to the first. The output has the grid's spatial axes.
struct GridSample {
  Interpolation interpolation = Interpolation::linear;
  GridBorder border = GridBorder::zeros;
  GridUnits units = GridUnits::edges;

  static std::string_view op_name() noexcept { return "grid_sample"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
};

/// Inputs: float32 [N, H, W, C], regions [R, 4] as left, top, right and bottom, and each region's
/// index among the N [R]. Output: [R, height, width, C], each pooled from bilinear samples.
struct RoiAlign {
  Size2d size;
  /// From the regions' units to pixels.
  float scale = 1;
  /// Along each axis of a bin; 0 for about one per pixel.
  int32_t samples = 0;
  /// Whether a coordinate of 0 is a pixel's edge. If not, a region is at least one pixel wide.
  bool half_pixel = true;
  /// Whether a bin takes the largest of its samples' weighted corners, and not the samples' mean.
  bool takes_largest = false;

  static std::string_view op_name() noexcept { return "roi_align"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
};

}  // namespace ferrule::ops

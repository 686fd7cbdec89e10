// The general resize, along one axis at a time: any filter, with antialiasing or a crop. Importers
// use it for what ResizeImage, whose kernels are faster, cannot express.
#pragma once

#include <cstdint>
#include <string_view>

#include "ops/core/context.h"
#include "ops/spatial/source_position.h"

namespace ferrule::ops {

enum class Interpolation : uint8_t { nearest, linear, cubic };
std::string_view enumerator_name(Interpolation value) noexcept;

struct ResizeMethod {
  Interpolation interpolation = Interpolation::nearest;
  SourceMap map = SourceMap::half_pixel;
  NearestRule nearest = NearestRule::ties_down;
  float cubic_coefficient = -0.75F;
  /// Whether positions outside the input get no weight, and not the value at its edge.
  bool excludes_outside = false;
  /// Whether the filter widens when the axis shrinks.
  bool antialias = false;
  /// The result where a crop lies outside the input.
  float outside_value = 0;
};

/// Inputs: float32 data, or any type for a nearest neighbour without a crop; the new dimension, or
/// none for floor(dimension * scale); the float32 scale, or none for output / input; and for a crop
/// its two float32 ends, as fractions of the axis.
struct ResizeAxis {
  static constexpr size_t kDimension = 1;
  static constexpr size_t kScale = 2;
  static constexpr size_t kRegion = 3;

  int axis = 0;
  ResizeMethod method;

  static std::string_view op_name() noexcept { return "resize_axis"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

/// The weight of cubic convolution at `distance` from the position.
double cubic_weight(double distance, double coefficient) noexcept;

}  // namespace ferrule::ops

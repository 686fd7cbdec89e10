// What the operators that choose among boxes share.
#pragma once

#include <algorithm>
#include <limits>

#include "ops/core/op.h"

namespace ferrule::ops {

// The inputs that follow the boxes, in both Nms and BatchedNms.
inline constexpr size_t kNmsScores = 1;
inline constexpr size_t kNmsMaxKept = 2;
inline constexpr size_t kNmsOverlapLimit = 3;
inline constexpr size_t kNmsScoreLimit = 4;

struct Box {
  float top;
  float left;
  float bottom;
  float right;

  float area() const noexcept { return (bottom - top) * (right - left); }
};

/// Intersection over union; 0 if either box has no area. It is computed in float32, as in LiteRT,
/// because its last bit can decide which boxes survive.
inline float overlap(const Box& a, const Box& b) noexcept {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const float shared = std::max(height, 0.0F) * std::max(width, 0.0F);
  return shared / (a.area() + b.area() - shared);
}

/// The bound of results that follow from comparisons: they must be the reference's on exact inputs,
/// and any error in an input can replace one of them by another.
inline void bound_choices(const BoundContext& context) {
  pass_on_largest_error(context);
  for (size_t i = 0; i < context.output_count(); ++i) {
    float* errors = context.output_errors[i];
    std::replace_if(
        errors, errors + context.output(i).shape.element_count(),
        [](float error) { return error > 0; }, std::numeric_limits<float>::infinity());
  }
}

}  // namespace ferrule::ops

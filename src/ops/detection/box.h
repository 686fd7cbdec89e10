// What the three kinds of non-maximum suppression share. Each takes candidates by falling score,
// and keeps those that no box kept earlier suppresses. They follow different runtimes:
//
//                   a candidate's score   suppressed at       first among equal scores
//   Nms             > the limit           overlap >= limit    as LiteRT's heap leaves them
//   BatchedNms      > the limit, if any   overlap > limit     the lower index
//   SsdPostProcess  >= the limit          overlap > limit     the lower class, then anchor
//
// Only Nms has soft suppression, in which an overlap lowers a candidate's score.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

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

  /// From any two opposite corners.
  static Box from_corners(float y1, float x1, float y2, float x2) noexcept {
    const auto [low_y, high_y] = std::minmax(y1, y2);
    const auto [low_x, high_x] = std::minmax(x1, x2);
    return {low_y, low_x, high_y, high_x};
  }

  float area() const noexcept { return (bottom - top) * (right - left); }
};

/// Intersection over union; 0 if either box has no area. It is computed in float32, as in LiteRT,
/// because its last bit can decide which boxes are kept.
inline float overlap(const Box& a, const Box& b) noexcept {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const float shared = std::max(height, 0.0F) * std::max(width, 0.0F);
  return shared / (a.area() + b.area() - shared);
}

/// Whether `box` overlaps any of `kept` by more than `limit`. `box_of` gives an element's Box.
template <typename Kept, typename BoxOf>
bool is_suppressed(const Box& box, std::span<Kept> kept, float limit,
                   const BoxOf& box_of) noexcept {
  return std::ranges::any_of(
      kept, [&](const Kept& other) { return overlap(box, box_of(other)) > limit; });
}

}  // namespace ferrule::ops

// What the operators that only move values share. They work on bytes, so each handles every type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/context.h"

namespace ferrule::ops::movement {

/// Throws unless every output has the element type of the first input.
void expect_same_type(const Operands& operands);
/// Throws unless input `i` is int32 or int64 and has `count` elements.
void expect_integers(const Operands& operands, size_t i, int64_t count);

/// A negative axis counts from the end.
constexpr int64_t wrap_axis(int64_t axis, int rank) noexcept {
  return axis < 0 ? axis + rank : axis;
}
/// Likewise, and throws unless the axis exists.
int checked_axis(int64_t axis, int rank);

Shape with_axis(const Shape& shape, int axis, int64_t extent);
Shape without_axis(const Shape& shape, int axis);

/// Does nothing when a planner has already put the bytes in place.
void copy_bytes(std::byte* to, const std::byte* from, int64_t size) noexcept;

/// One loop of a strided copy. Strides count elements, and may be negative.
struct CopyAxis {
  int64_t count = 1;
  int64_t to_stride = 0;
  int64_t from_stride = 0;
};

/// Runs at most kMaxRank nested loops, the outermost first, that copy one element each time round.
void copy_strided(std::byte* to, const std::byte* from, std::span<const CopyAxis> axes,
                  DType dtype) noexcept;

}  // namespace ferrule::ops::movement

// What the operators that only move values share. They work on bytes, so each handles every type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/core/context.h"

namespace ferrule::ops::movement {

/// Throws unless every output has the element type of the first input.
void expect_same_type(const Operands& operands);
/// Throws unless input `i` is int32 or int64 and has `count` elements.
void expect_integers(const Operands& operands, size_t i, int64_t count);
/// Throws unless input `i` is int32 or int64.
void expect_index_type(const Operands& operands, size_t i);
/// Throws unless input `i` is one value of type `dtype`.
void expect_one_value(const Operands& operands, size_t i, DType dtype);
/// Throws unless input `i` is int32 or int64 and lists at most kMaxRank values. Returns how many.
int expect_axis_list(const Operands& operands, size_t i);
/// Throws unless output `i` is int16, int32 or int64 and can hold `largest`.
void expect_index_output(const Operands& operands, size_t i, int64_t largest);
/// Throws if the output has a scale per channel, and so no one stored value for zero.
void expect_one_zero(const Operands& operands);

/// The shape that input `i` lists; see InferContext::known_value().
Shape known_shape(const InferContext& context, size_t i);
/// `dimension * factor`. Throws unless that could be a dimension.
int64_t scaled_dimension(int64_t dimension, int64_t factor);

/// A negative axis counts from the end.
constexpr int64_t wrap_axis(int64_t axis, int rank) noexcept {
  return axis < 0 ? axis + rank : axis;
}
/// As wrap_axis(), but throws unless the axis exists.
int checked_axis(int64_t axis, int rank);

Shape with_axis(const Shape& shape, int axis, int64_t dimension);
Shape without_axis(const Shape& shape, int axis);

/// Does nothing when a planner has already put the bytes in place.
void copy_bytes(std::byte* to, const std::byte* from, int64_t size) noexcept;

/// Sets each element of the first output to the one at `value`.
void fill_output(const EvalContext& context, const std::byte* value) noexcept;
/// Fills the first output with a real zero, which is the zero point when it is quantized.
void zero_output(const EvalContext& context) noexcept;
/// Fills the first output with zero bytes.
void clear_output(const EvalContext& context) noexcept;
/// Sets an element of output `i`, which has passed expect_index_output().
void store_index(const EvalContext& context, size_t i, int64_t element, int64_t value) noexcept;

/// The address of the element that is `position` elements after `data`.
template <typename Byte>
Byte* element_at(Byte* data, int64_t position, DType dtype) noexcept {
  return data + position * static_cast<int64_t>(dtype_size(dtype));
}

/// One loop of a strided copy. Strides count elements, and may be negative.
struct CopyAxis {
  int64_t count = 1;
  int64_t to_stride = 0;
  int64_t from_stride = 0;
};

/// Enough for two loops per axis.
inline constexpr size_t kMaxLoops = 2 * kMaxRank;

/// Runs at most kMaxLoops nested loops, the outermost first, that copy one element per iteration.
void copy_strided(std::byte* to, const std::byte* from, std::span<const CopyAxis> axes,
                  DType dtype) noexcept;

}  // namespace ferrule::ops::movement

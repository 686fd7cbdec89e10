#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "ferrule/shape.h"

namespace ferrule::ops {

/// The shape that `a` and `b` broadcast to, as in NumPy; nothing when they do not fit.
std::optional<Shape> broadcast(const Shape& a, const Shape& b);

/// For each axis of a result of `rank`, the stride of an operand that broadcasts to it: 0 where
/// the operand repeats.
Index broadcast_strides(const Index& operand, int rank) noexcept;

/// Calls `visit(a, b)` for each index of `dimensions` in row-major order, with its offsets under
/// two sets of strides.
template <typename Visitor>
void for_each_offset(const Index& dimensions, const Index& a_strides, const Index& b_strides,
                     const Visitor& visit) {
  if (std::ranges::count(dimensions, 0) != 0) return;
  if (dimensions.rank() == 0) return visit(int64_t{0}, int64_t{0});
  const int last = dimensions.rank() - 1;
  Index index = Index::filled(last, 0);
  for (int carry = 0; carry >= 0;) {
    int64_t a = 0;
    int64_t b = 0;
    for (int axis = 0; axis < last; ++axis) {
      a += index[axis] * a_strides[axis];
      b += index[axis] * b_strides[axis];
    }
    for (int64_t i = 0; i < dimensions[last]; ++i) {
      visit(a + i * a_strides[last], b + i * b_strides[last]);
    }
    for (carry = last - 1; carry >= 0 && ++index[carry] == dimensions[carry]; --carry) {
      index[carry] = 0;
    }
  }
}

/// Calls `visit(at, a_at, b_at)` for each position of `result`, with the matching positions in
/// its two operands.
template <typename Visitor>
void for_each_broadcast(const Index& result, const Index& a, const Index& b, const Visitor& visit) {
  int64_t at = 0;
  for_each_offset(result, broadcast_strides(a, result.rank()), broadcast_strides(b, result.rank()),
                  [&](int64_t a_at, int64_t b_at) { visit(at++, a_at, b_at); });
}

}  // namespace ferrule::ops

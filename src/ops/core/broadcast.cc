#include "ops/core/broadcast.h"

namespace ferrule::ops {

std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return broadcast(b, a);
  Index dimensions = a.extents();
  for (int axis = 0; axis < b.rank(); ++axis) {
    int64_t& dimension = dimensions[a.rank() - b.rank() + axis];
    if (dimension == 1) dimension = b[axis];
    if (b[axis] != dimension && b[axis] != 1) return std::nullopt;
  }
  return Shape(dimensions);
}

Index broadcast_strides(const Index& operand, int rank) noexcept {
  Index strides = Index::filled(rank, 0);
  int64_t stride = 1;
  for (int axis = operand.rank() - 1; axis >= 0; --axis) {
    if (operand[axis] != 1) strides[rank - operand.rank() + axis] = stride;
    stride *= operand[axis];
  }
  return strides;
}

}  // namespace ferrule::ops

#include "ops/core/broadcast.h"

namespace ferrule::ops {

std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return broadcast(b, a);
  Index extents = a.extents();
  for (int axis = 0; axis < b.rank(); ++axis) {
    int64_t& extent = extents[a.rank() - b.rank() + axis];
    if (extent == 1) extent = b[axis];
    if (b[axis] != extent && b[axis] != 1) return std::nullopt;
  }
  return Shape(extents);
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

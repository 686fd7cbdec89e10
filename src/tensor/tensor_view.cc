#include "ferrule/tensor_view.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace ferrule::detail {
namespace {

/// The lowest and highest position in a layout that is not empty; nothing if they overflow.
std::optional<std::pair<int64_t, int64_t>> reach(const ViewLayout& layout) {
  int64_t lowest = layout.offset;
  int64_t highest = layout.offset;
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    const auto span = checked_multiply(layout.shape[axis] - 1, layout.strides[axis]);
    if (!span) return std::nullopt;
    int64_t& edge = *span < 0 ? lowest : highest;
    const auto moved = checked_add(edge, *span);
    if (!moved) return std::nullopt;
    edge = *moved;
  }
  return std::pair(lowest, highest);
}

}  // namespace

void ViewLayout::check_inside(const void* data, size_t byte_length, size_t element_size) const {
  if (strides.rank() != shape.rank()) {
    fail(ErrorCode::invalid_argument, "strides {} do not have the rank of shape {}",
         to_string(strides), to_string(shape));
  }
  if (data == nullptr && byte_length != 0) {
    fail(ErrorCode::invalid_argument, "a view of {} bytes has a null pointer", byte_length);
  }
  if (shape.element_count() == 0) return;
  const auto range = reach(*this);
  if (!range || range->first < 0 ||
      std::cmp_greater_equal(range->second, byte_length / element_size)) {
    fail(ErrorCode::invalid_argument,
         "a view of shape {} with strides {} and {}-byte elements reaches outside its {} bytes",
         to_string(shape), to_string(strides), element_size, byte_length);
  }
}

int64_t ViewLayout::checked_position(const Index& index) const {
  if (!shape.contains(index)) {
    fail(ErrorCode::invalid_argument, "index {} is outside shape {}", to_string(index),
         to_string(shape));
  }
  int64_t position = offset;
  for (int axis = 0; axis < shape.rank(); ++axis) position += index[axis] * strides[axis];
  return position;
}

ViewLayout ViewLayout::slice(int axis, int64_t begin, int64_t end, int64_t step) const {
  if (axis < 0 || axis >= shape.rank() || begin < 0 || begin > end || end > shape[axis] ||
      step < 1) {
    fail(ErrorCode::invalid_argument, "cannot slice [{}, {}) by {} along axis {} of shape {}",
         begin, end, step, axis, to_string(shape));
  }
  Index dimensions = shape.extents();
  dimensions[axis] = begin == end ? 0 : 1 + (end - begin - 1) / step;
  ViewLayout result{Shape(dimensions), strides, offset};
  // Only the offsets of existing elements are known not to overflow, so an empty slice adds none.
  if (result.shape.element_count() == 0) return result;
  result.offset += begin * strides[axis];
  if (dimensions[axis] > 1) result.strides[axis] *= step;
  return result;
}

ViewLayout ViewLayout::transpose(const Index& permutation) const {
  Index identity;
  for (int axis = 0; axis < shape.rank(); ++axis) identity.push_back(axis);
  if (!std::is_permutation(permutation.begin(), permutation.end(), identity.begin(),
                           identity.end())) {
    fail(ErrorCode::invalid_argument, "{} is not a permutation of the axes of shape {}",
         to_string(permutation), to_string(shape));
  }
  Index dimensions;
  Index permuted_strides;
  for (const int64_t axis : permutation) {
    dimensions.push_back(shape[static_cast<int>(axis)]);
    permuted_strides.push_back(strides[static_cast<int>(axis)]);
  }
  return {Shape(dimensions), permuted_strides, offset};
}

bool ViewLayout::is_contiguous() const noexcept {
  if (shape.element_count() == 0) return true;
  const Index dense = shape.strides();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

}  // namespace ferrule::detail

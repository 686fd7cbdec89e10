#include "passes/layout.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace ferrule::passes {
namespace {

Index identity(int rank) {
  Index axes;
  for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

/// The first axis from `axis` on whose dimension is not 1, or the rank.
int next_long_axis(const Shape& shape, int axis) noexcept {
  while (axis < shape.rank() && shape[axis] == 1) ++axis;
  return axis;
}

}  // namespace

Index inverse(const Index& permutation) {
  Index result = permutation;
  for (int i = 0; i < permutation.rank(); ++i) result[static_cast<int>(permutation[i])] = i;
  return result;
}

Index permuted(const Index& values, const Index& permutation) {
  Index result;
  for (const int64_t i : permutation) result.push_back(values[static_cast<int>(i)]);
  return result;
}

Index long_dimensions(const Shape& shape) {
  Index dimensions;
  for (const int64_t dimension : shape) {
    if (dimension != 1) dimensions.push_back(dimension);
  }
  return dimensions;
}

Layout Layout::row_major(const Shape& shape) { return {shape, identity(shape.rank())}; }

Shape Layout::shape() const { return Shape(permuted(stored.extents(), axes)); }

bool Layout::is_row_major() const noexcept {
  int64_t last = -1;
  for (const int64_t axis : axes) {
    if (stored[static_cast<int>(axis)] == 1) continue;
    if (axis < last) return false;
    last = axis;
  }
  return true;
}

bool Layout::is_channels_last() const noexcept { return axes == Index{0, 3, 1, 2}; }

Layout Layout::transposed(const Index& permutation) const {
  return {stored, permuted(axes, permutation)};
}

Layout Layout::with_rank(int rank) const {
  const int added = rank - axes.rank();
  Index dimensions = Index::filled(added, 1);
  Index moved = identity(added);
  for (int i = 0; i < axes.rank(); ++i) {
    dimensions.push_back(stored[i]);
    moved.push_back(axes[i] + added);
  }
  return {Shape(dimensions), moved};
}

std::optional<Layout> Layout::reshaped(const Shape& shape) const {
  // The axes of the two shapes fall into groups with equal products. Each new axis takes the place
  // in memory of its group; one of dimension 1 goes in front.
  const Shape old = this->shape();
  std::array<int64_t, kMaxRank> places;
  places.fill(-1);
  int from = next_long_axis(old, 0);
  for (int to = next_long_axis(shape, 0); to < shape.rank();) {
    const int64_t place = axes[from];
    auto expected = static_cast<int>(place);
    int64_t taken = 1;
    int64_t given = 1;
    do {
      if (taken <= given) {
        if (axes[from] != expected) return {};
        taken *= old[from];
        from = next_long_axis(old, from + 1);
        expected = next_long_axis(stored, expected + 1);
      } else {
        given *= shape[to];
        places[to] = place;
        to = next_long_axis(shape, to + 1);
      }
    } while (taken != given);
  }
  std::array<int64_t, kMaxRank> order;
  std::iota(order.begin(), order.end(), 0);
  const std::span used = std::span(order).first(static_cast<size_t>(shape.rank()));
  std::ranges::stable_sort(used, {}, [&](int64_t axis) { return places[axis]; });
  const Index in_memory(used);
  return Layout{Shape(permuted(shape.extents(), in_memory)), inverse(in_memory)};
}

}  // namespace ferrule::passes

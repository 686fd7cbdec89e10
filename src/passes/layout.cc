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
int next_long_axis(const Dims& shape, int axis) noexcept {
  while (axis < shape.rank() && shape[axis] == 1) ++axis;
  return axis;
}

}  // namespace

Index inverse(const Index& permutation) {
  Index result = permutation;
  for (int i = 0; i < permutation.rank(); ++i) result[static_cast<int>(permutation[i])] = i;
  return result;
}

Dims long_dimensions(const Dims& dims) {
  Dims result;
  for (const Dim dim : dims) {
    if (dim != 1) result.push_back(dim);
  }
  return result;
}

Layout Layout::row_major(const Dims& dims) { return {dims, identity(dims.rank())}; }

Dims Layout::dims() const { return permuted(stored, axes); }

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
  Dims dimensions = Shape(Index::filled(added, 1));
  Index moved = identity(added);
  for (int i = 0; i < axes.rank(); ++i) {
    dimensions.push_back(stored[i]);
    moved.push_back(axes[i] + added);
  }
  return {dimensions, moved};
}

std::optional<Layout> Layout::reshaped(const Dims& dims) const {
  // The axes of the two shapes fall into groups with equal products. Each new axis takes the place
  // in memory of its group; one of dimension 1 goes in front.
  const Dims old = this->dims();
  if (old.element_count() != dims.element_count()) return {};
  std::array<int64_t, kMaxRank> places;
  places.fill(-1);
  int from = next_long_axis(old, 0);
  for (int to = next_long_axis(dims, 0); to < dims.rank();) {
    if (from == old.rank()) return {};
    const int64_t place = axes[from];
    auto expected = static_cast<int>(place);
    Dim taken = 1;
    Dim given = 1;
    do {
      if (exact_div(given, taken)) {
        if (from == old.rank() || axes[from] != expected) return {};
        taken = taken * old[from];
        from = next_long_axis(old, from + 1);
        expected = next_long_axis(stored, expected + 1);
      } else {
        if (to == dims.rank()) return {};
        given = given * dims[to];
        places[to] = place;
        to = next_long_axis(dims, to + 1);
      }
    } while (taken != given);
  }
  std::array<int64_t, kMaxRank> order;
  std::iota(order.begin(), order.end(), 0);
  const std::span used = std::span(order).first(static_cast<size_t>(dims.rank()));
  std::ranges::stable_sort(used, {}, [&](int64_t axis) { return places[axis]; });
  const Index in_memory(used);
  return Layout{permuted(dims, in_memory), inverse(in_memory)};
}

}  // namespace ferrule::passes

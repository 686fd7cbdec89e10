// Layouts that differ from row-major by a permutation of axes, for reasoning about transposes.
#pragma once

#include <optional>

#include "ferrule/shape.h"
#include "graph/symbolic/dim.h"

namespace ferrule::passes {

/// How a tensor lies in memory: as a row-major array of shape `stored`, whose axis `axes[i]` is the
/// tensor's axis i.
struct Layout {
  Dims stored;
  Index axes;

  static Layout row_major(const Dims& dims);

  Dims dims() const;
  /// Whether the memory is in the tensor's own order, since only axes of dimension 1 have moved.
  bool is_row_major() const noexcept;
  /// Whether the tensor is [N, C, H, W] and the memory [N, H, W, C].
  bool is_channels_last() const noexcept;

  /// The layout of the tensor's transpose, whose axis i is the tensor's axis `permutation[i]`.
  Layout transposed(const Index& permutation) const;
  /// The layout of the tensor with axes of dimension 1 added in front, up to `rank`.
  Layout with_rank(int rank) const;
  /// The layout of the tensor reshaped to `dims`; nothing if that merges axes which are not
  /// adjacent in memory. The tensor must not be empty.
  std::optional<Layout> reshaped(const Dims& dims) const;
};

Index inverse(const Index& permutation);
/// Entry i is `values[permutation[i]]`.
template <typename List>
List permuted(const List& values, const Index& permutation) {
  List result;
  for (const int64_t i : permutation) result.push_back(values[static_cast<int>(i)]);
  return result;
}
/// The dimensions other than 1.
Dims long_dimensions(const Dims& dims);

}  // namespace ferrule::passes

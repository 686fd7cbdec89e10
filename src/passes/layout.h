// Layouts that differ from row-major by a permutation of axes, for reasoning about transposes.
#pragma once

#include <optional>

#include "ferrule/shape.h"

namespace ferrule::passes {

/// How a tensor lies in memory: as a row-major array of shape `stored`, whose axis `axes[i]` is the
/// tensor's axis i.
struct Layout {
  Shape stored;
  Index axes;

  static Layout row_major(const Shape& shape);

  Shape shape() const;
  /// Whether the memory is in the tensor's own order, since only axes of dimension 1 have moved.
  bool is_row_major() const noexcept;
  /// Whether the tensor is [N, C, H, W] and the memory [N, H, W, C].
  bool is_channels_last() const noexcept;

  /// The layout of the tensor's transpose, whose axis i is the tensor's axis `permutation[i]`.
  Layout transposed(const Index& permutation) const;
  /// The layout of the tensor with axes of dimension 1 added in front, up to `rank`.
  Layout with_rank(int rank) const;
  /// The layout of the tensor reshaped to `shape`; nothing if that merges axes which are not
  /// adjacent in memory. The tensor must not be empty.
  std::optional<Layout> reshaped(const Shape& shape) const;
};

Index inverse(const Index& permutation);
/// Entry i is `values[permutation[i]]`.
Index permuted(const Index& values, const Index& permutation);
/// The dimensions other than 1.
Index long_dimensions(const Shape& shape);

}  // namespace ferrule::passes

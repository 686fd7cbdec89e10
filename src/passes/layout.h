#pragma once

#include <optional>

#include "ferrule/shape.h"

namespace ferrule::passes {

/// How the elements of a tensor lie in some memory: that is an array of shape `stored`, whose axis
/// `axes[i]` is the tensor's axis i.
struct Layout {
  Shape stored;
  Index axes;

  static Layout row_major(const Shape& shape);

  Shape shape() const;
  /// Whether the memory is in the tensor's own order, since only axes of dimension 1 have moved.
  bool is_row_major() const noexcept;
  /// Whether the tensor is [N, C, H, W] and the memory [N, H, W, C].
  bool is_channels_last() const noexcept;

  /// That of the tensor's transpose, whose axis i is its axis `permutation[i]`.
  Layout transposed(const Index& permutation) const;
  /// That of the tensor with more axes of dimension 1 in front.
  Layout with_rank(int rank) const;
  /// That of the tensor reshaped, unless that joins axes which lie apart. It must not be empty.
  std::optional<Layout> reshaped(const Shape& shape) const;
};

Index inverse(const Index& permutation);
/// Entry i is `values[permutation[i]]`.
Index permuted(const Index& values, const Index& permutation);
/// The dimensions other than 1.
Index long_dimensions(const Shape& shape);

}  // namespace ferrule::passes

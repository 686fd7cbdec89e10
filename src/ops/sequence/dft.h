#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ops/core/context.h"

namespace ferrule::ops {

/// The discrete Fourier transform of any length n along one axis, in O(n log n).
///
/// Inputs: float32 [..., 1] for real values or [..., 2] for complex ones; optionally the n to which
/// the axis is cropped or padded with zeros; and the axis, unless it is an attribute. The output is
/// complex unless `one_sided` says otherwise.
struct Dft {
  std::optional<int64_t> axis;
  bool inverse = false;
  /// The spectrum is of real values and has only its first n / 2 + 1 bins. The inverse of that is
  /// real, and by default 2 * (bins - 1) long.
  bool one_sided = false;

  static std::string_view op_name() noexcept { return "dft"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops

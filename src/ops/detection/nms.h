#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// Takes boxes by falling score, and drops those that overlap one already taken.
///
/// Inputs: two opposite corners of each box [N, 4], scores [N], and the scalars: K, the most to
/// take; the overlap at which a box is dropped; and the score that it must exceed. Outputs: the
/// indices of those taken [K], padded with zeros, and their number.
struct Nms {
  /// Adds an input, sigma, and between the outputs the final scores [K]. With a sigma above 0, a
  /// lesser overlap multiplies a score by exp(-overlap^2 / (2 sigma)).
  bool soft = false;

  static std::string_view op_name() noexcept { return "nms"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops

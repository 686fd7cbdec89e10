#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// LiteRT's non-maximum suppression, over one list of boxes. box.h says how it differs from
/// BatchedNms and SsdPostProcess.
///
/// Inputs: two opposite corners of each box [N, 4], scores [N], and three scalars: K, the most
/// boxes to keep; the overlap at which a box is suppressed; and the score that a box must exceed.
/// Outputs: the indices of the kept boxes [K], padded with zeros, and their number.
struct Nms {
  /// Adds an input, sigma, and between the outputs the final scores [K]. With a sigma above 0, an
  /// overlap below the limit multiplies a score by exp(-overlap^2 / (2 sigma)).
  bool soft = false;

  static std::string_view op_name() noexcept { return "nms"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops

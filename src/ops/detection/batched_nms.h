#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// The non-maximum suppression of ONNX, for each class of each image. box.h says how it differs
/// from Nms and SsdPostProcess.
///
/// Inputs: boxes [B, N, 4], scores [B, C, N], and the scalars: K, the most boxes to keep; the
/// overlap above which a box is suppressed; and optionally the score that a box must exceed.
/// Output: the int64 indices of the kept boxes [B, C, min(K, N)], padded with -1.
struct BatchedNms {
  /// Whether a box is a centre and a size, and not two opposite corners.
  bool has_centres = false;

  static std::string_view op_name() noexcept { return "batched_nms"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops

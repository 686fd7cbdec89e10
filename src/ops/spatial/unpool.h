// A max pool that tells where each maximum was, and the operator that puts values back there.
#pragma once

#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/core/context.h"
#include "ops/spatial/window.h"

namespace ferrule::ops {

/// Input: a float32 image [N, H, W, C]. Outputs: each window's maximum, and the row-major number of
/// the first tap that has it. As in MediaPipe, that number is a float32 with 0.1 added.
struct MaxPoolWithTaps {
  Size2d size;
  Window window;
  Activation activation = Activation::none;

  static std::string_view op_name() noexcept { return "max_pool_with_taps"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
};

/// Inputs: float32 values [N, H, W, C], and a place for each in a larger image of zeros.
///
/// Float32 places are the taps of a MaxPoolWithTaps, and the image is `size` times as large. Int32
/// places are row-major positions in one image, whose size is the one that `window` pools to H x W.
struct MaxUnpool {
  Size2d size;
  Window window;

  static std::string_view op_name() noexcept { return "max_unpool"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops

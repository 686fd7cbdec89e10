// Operators that move blocks of neighbouring pixels to another axis, and back.
#pragma once

#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// Makes each block x block square of an image [N, H, W, C] one pixel, with the square's pixels end
/// to end as its channels.
struct SpaceToDepth {
  int32_t block = 1;
  bool inverse = false;

  static std::string_view op_name() noexcept { return "space_to_depth"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data [N, ...], a block size for each of the M axes after the first [M], and their
/// padding [M, 2]. Each position within a block becomes a batch of N. The inverse crops the
/// padding.
struct SpaceToBatch {
  bool inverse = false;

  static std::string_view op_name() noexcept { return "space_to_batch"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

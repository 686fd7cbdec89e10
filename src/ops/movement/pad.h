#pragma once

#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: data, the amounts before and after each axis [rank, 2], and optionally the one value to
/// pad with, which is otherwise a real zero.
struct Pad {
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data, the amounts before and after each axis [rank, 2]. Pads with the data's reflection.
struct MirrorPad {
  /// Whether 1 2 3 is continued by 3 2 1, and not by 2 1.
  bool repeats_edge = false;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data, how far apart neighbours come to lie along each axis [rank], and the one value to
/// put between them.
struct Dilate {
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

// Operators that repeat their input.
#pragma once

#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: data, and how many times it is repeated along each axis [rank].
struct Tile {
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data, and a shape that it broadcasts to.
struct BroadcastTo {
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: two shapes. Output: the shape that they broadcast to.
struct BroadcastShapes {
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

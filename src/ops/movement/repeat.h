// Operators that repeat their input.
#pragma once

#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: data, and how many times it is repeated along each axis [rank].
struct Tile {
  static std::string_view op_name() noexcept { return "tile"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data, and a shape that it broadcasts to.
struct BroadcastTo {
  static std::string_view op_name() noexcept { return "broadcast_to"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: two shapes. Output: the shape that they broadcast to.
struct BroadcastShapes {
  static std::string_view op_name() noexcept { return "broadcast_shapes"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/context.h"

namespace ferrule::ops {

/// Inputs: data, and the new shape unless it is an attribute. One extent may be -1.
struct Reshape {
  std::optional<std::vector<int64_t>> shape;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Drops `axes`, whose extents must be 1; when there are none, every axis of extent 1.
struct Squeeze {
  std::vector<int64_t> axes;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data, and the position of a new axis of extent 1.
struct ExpandDims {
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// The input's extents. It never reads the input's values.
struct ShapeOf {
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

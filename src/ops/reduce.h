#pragma once

#include <cstdint>

#include "ops/context.h"

namespace ferrule::ops {

enum class ReduceKind : uint8_t { max, mean, sum };

/// Inputs: data, and the axes to reduce, which may be negative or repeat.
struct Reduce {
  ReduceKind kind = ReduceKind::sum;
  bool keep_dims = false;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

/// Inputs: data, one axis. Gives the first position of the largest value.
struct ArgMax {
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

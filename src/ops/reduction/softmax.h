#pragma once

#include "ops/core/context.h"
#include "ops/reduction/integer_softmax.h"

namespace ferrule::ops {

/// exp(beta * x), normalised along the last axis.
struct Softmax {
  float beta = 1;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

/// The logarithm of the softmax along the last axis.
struct LogSoftmax {
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops

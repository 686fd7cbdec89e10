#pragma once

#include "ops/core/context.h"
#include "ops/reduction/integer_softmax.h"

namespace ferrule::ops {

/// exp(beta * x), normalised along the last axis.
struct Softmax {
  float beta = 1;

  static std::string_view op_name() noexcept { return "softmax"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

/// The logarithm of the softmax along the last axis.
struct LogSoftmax {
  static std::string_view op_name() noexcept { return "log_softmax"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops

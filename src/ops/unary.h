#pragma once

#include <cstdint>

#include "ops/context.h"

namespace ferrule::ops {

enum class UnaryKind : uint8_t { abs, hard_swish, leaky_relu, logistic, relu, relu6, sqrt, tanh };

/// A function of each element.
struct Unary {
  UnaryKind kind = UnaryKind::relu;
  /// The slope of leaky_relu below zero.
  float alpha = 0;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops

#pragma once

#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

enum class UnaryKind : uint8_t {
  abs,
  acos,
  acosh,
  asin,
  asinh,
  atan,
  atanh,
  ceil,
  cos,
  cosh,
  elu,
  erf,
  exp,
  expm1,
  floor,
  gelu,
  gelu_tanh,  ///< GELU with its gate approximated by the tanh of a cubic.
  hard_swish,
  leaky_relu,
  log,
  log1p,
  logical_not,
  logistic,
  neg,
  relu,
  relu6,
  relu_0_to_1,
  relu_n1_to_1,
  round,  ///< Ties go to the even neighbour.
  rsqrt,
  sign,
  sin,
  sinh,
  sqrt,
  square,
  tan,
  tanh,
};

/// A function of each element.
struct Unary {
  UnaryKind kind = UnaryKind::relu;
  /// The slope of leaky_relu below zero.
  float alpha = 0;

  std::string_view op_name() const noexcept;
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops

#pragma once

#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/context.h"
#include "ops/requantize.h"

namespace ferrule::ops {

/// Inputs: rows of K values in any shape, weights [M, K], optional bias [M].
struct FullyConnected {
  /// Whether the output has the input's leading axes, or is [rows, M].
  bool keep_dims = false;
  Activation activation = Activation::none;
  Rounding rounding = Rounding::float64;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  double accumulator_scale(const Operands& operands, int64_t channel) const noexcept;
};

/// Inputs: [..., R, K] and [..., K, M], whose leading axes broadcast.
struct BatchMatMul {
  bool transpose_left = false;
  bool transpose_right = false;
  Rounding rounding = Rounding::twice;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  double accumulator_scale(const Operands& operands, int64_t channel) const noexcept;
};

}  // namespace ferrule::ops

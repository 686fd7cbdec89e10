#pragma once

#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/context.h"
#include "ops/requantize.h"
#include "ops/window.h"

namespace ferrule::ops {

/// Inputs: image [N, H, W, C], filter [M, KH, KW, C / groups], optional bias [M].
struct Conv {
  Window window;
  Activation activation = Activation::none;
  Rounding rounding = Rounding::twice;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  /// What one step of a quantized accumulator is worth, in steps of output `channel`.
  double accumulator_scale(const Operands& operands, int64_t channel) const noexcept;
};

/// Inputs: image [N, H, W, C], filter [1, KH, KW, C * multiplier], optional bias [C * multiplier].
struct DepthwiseConv {
  Window window;
  Activation activation = Activation::none;
  Rounding rounding = Rounding::twice;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  double accumulator_scale(const Operands& operands, int64_t channel) const noexcept;
};

}  // namespace ferrule::ops

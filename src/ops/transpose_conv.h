#pragma once

#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/context.h"
#include "ops/requantize.h"
#include "ops/window.h"

namespace ferrule::ops {

/// Inputs: image [N, H, W, C], filter [M, KH, KW, C], the output's shape [4], optional bias [M].
struct TransposeConv {
  Window window;
  Activation activation = Activation::none;
  Rounding rounding = Rounding::twice;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  double accumulator_scale(const Operands& operands, int64_t channel) const noexcept;
  /// The convolution that this one transposes: its `input` is this node's output, and the reverse.
  WindowGeometry geometry(const Operands& operands) const noexcept;
};

}  // namespace ferrule::ops

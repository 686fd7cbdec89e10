#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ferrule/op_options.h"
#include "ops/core/context.h"
#include "ops/quantization/dynamic_range.h"
#include "ops/quantization/requantize.h"
#include "ops/spatial/window.h"

namespace ferrule::ops {

/// Inputs: image [N, H, W, C], filter [M, KH, KW, C], the output's shape [4], optional bias [M].
struct TransposeConv {
  Window window;
  Activation activation = Activation::none;
  Rounding rounding = Rounding::twice;
  /// Whether the sums of an int16 input have 64 bits, or wrap at 32.
  bool wide_sums = true;
  /// When set, input 2 is left out, and along each axis the output's dimension is
  /// (the image's - 1) * stride + tail.
  std::optional<Size2d> tail;

  static std::string_view op_name() noexcept { return "transpose_conv"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
  double accumulator_scale(const Operands& operands, int64_t channel) const noexcept;
  DynamicRange dynamic_range(const Operands& operands) const noexcept;
  /// The convolution that this one transposes: its `input` is this node's output, and the reverse.
  WindowGeometry geometry(const Operands& operands) const noexcept;
};

}  // namespace ferrule::ops

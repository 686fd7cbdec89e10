#pragma once

#include <cstddef>
#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/core/context.h"
#include "ops/quantization/dynamic_range.h"
#include "ops/quantization/requantize.h"
#include "ops/spatial/window.h"

namespace ferrule::ops {

/// Inputs: image [N, H, W, C], filter [M, KH, KW, C / groups], optional bias [M].
struct Conv {
  Window window;
  Activation activation = Activation::none;
  Rounding rounding = Rounding::twice;
  /// Whether the sums of an int16 input have 64 bits, or wrap at 32.
  bool wide_sums = true;
  /// Whether a float32 image is quantized for an integer filter by InputRange::whole_tensor.
  bool quantizes_whole_input = false;
  /// With that, DynamicRange::floors_bias.
  bool floors_bias = false;
  /// When not 0, the number of groups that the image's channels must give.
  int64_t groups = 0;
  /// Whether a float32 image is quantized as for differing scales, even if the filter's are equal.
  bool quantizes_asymmetrically = false;

  static std::string_view op_name() noexcept { return "conv"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
  /// What one step of a quantized accumulator is worth, in steps of output `channel`.
  double accumulator_scale(const Operands& operands, int64_t channel) const noexcept;
  /// How a float32 image is quantized for an integer filter.
  DynamicRange dynamic_range(const Operands& operands) const noexcept;
};

/// Inputs: image [N, H, W, C], filter [1, KH, KW, C * multiplier], optional bias [C * multiplier].
struct DepthwiseConv {
  Window window;
  Activation activation = Activation::none;
  Rounding rounding = Rounding::twice;
  bool wide_sums = true;
  bool quantizes_whole_input = false;
  bool floors_bias = false;
  /// When not 0, the number of channels that the image must have.
  int64_t groups = 0;

  static std::string_view op_name() noexcept { return "depthwise_conv"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
  double accumulator_scale(const Operands& operands, int64_t channel) const noexcept;
  DynamicRange dynamic_range(const Operands& operands) const noexcept;
};

}  // namespace ferrule::ops

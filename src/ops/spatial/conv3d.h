#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/core/context.h"
#include "ops/spatial/window.h"

namespace ferrule::ops {

/// A float32 convolution over volumes, or its transpose.
///
/// Inputs: volume [N, D, H, W, C], filter [KD, KH, KW, C, M], optional bias [M].
/// Transposed: volume, filter [KD, KH, KW, M, C], the output's shape [5], optional bias [M].
struct Conv3d {
  /// Depth, height, width.
  std::array<int32_t, 3> stride = {1, 1, 1};
  std::array<int32_t, 3> dilation = {1, 1, 1};
  Padding padding = Padding::valid;
  Activation activation = Activation::none;
  bool transposed = false;
  /// Explicit padding for each axis, and `pads_first`, as in Window.
  std::array<AxisPadding, 3> explicit_padding{};
  bool pads_first = false;

  static std::string_view op_name() noexcept { return "conv3d"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
  /// The windows along each axis of `covered`: the input, or a transposed convolution's output.
  std::array<WindowAxis, 3> place(const Shape& covered, const Shape& filter) const noexcept;
  /// The stride, dilation and padding along the height and the width.
  Window image_window() const noexcept;
};

}  // namespace ferrule::ops

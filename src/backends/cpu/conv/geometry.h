// The shapes of the nodes that move a window over an image, including the padding of a fused Pad
// node.
#pragma once

#include <cstddef>
#include <optional>

#include "backends/cpu/core/step_builder.h"
#include "backends/cpu/core/tasks.h"
#include "kernels/spatial/window.h"

namespace ferrule::cpu {

struct Geometry {
  size_t images = 1;
  kernels::WindowAxis y;
  kernels::WindowAxis x;
  size_t input_channels = 0;
  size_t output_channels = 0;
  /// The size of an element of the input, and of the output.
  size_t element_bytes = 0;

  size_t taps() const noexcept { return static_cast<size_t>(y.kernel * x.kernel); }
  size_t output_height() const noexcept { return static_cast<size_t>(y.output); }
  size_t output_width() const noexcept { return static_cast<size_t>(x.output); }
  size_t output_pixels() const noexcept { return images * output_height() * output_width(); }

  kernels::ImageView<const std::byte> input_image(const std::byte* tensor,
                                                  size_t image) const noexcept;
  kernels::ImageView<std::byte> output_image(std::byte* tensor, size_t image) const noexcept;
};

/// For a Conv, DepthwiseConv, Pool or FullyConnected node. A FullyConnected node counts as a 1x1
/// window over one row.
Geometry geometry_of(const Shapes& shapes, const Node& node);

/// How many input positions, padding included, `outputs` neighbouring windows cover.
inline ptrdiff_t reach(const kernels::WindowAxis& axis, ptrdiff_t outputs) noexcept {
  return (outputs - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
}
inline bool is_padded(const kernels::WindowAxis& axis) noexcept {
  return axis.pad > 0 || reach(axis, axis.output) > axis.input;
}

/// The input positions inside the image that `outputs` read.
IndexRange inputs_of(const kernels::WindowAxis& axis, IndexRange outputs) noexcept;
/// `axis` as seen by a kernel that is given only `inputs` and `outputs`.
kernels::WindowAxis restrict_axis(kernels::WindowAxis axis, IndexRange inputs,
                                  IndexRange outputs) noexcept;

/// The constants of a Pad node.
struct PadAmounts {
  NodeId node;
  TensorId input;
  Index before;
  Index after;
  /// For a quantized tensor, the stored integer.
  float value;
  bool is_zero;
};

/// The constants of node `id`, if it is a float or 8-bit Pad node whose amounts and value are
/// constant.
std::optional<PadAmounts> pad_amounts(const StepBuilder& builder, NodeId id);

/// The Pad node that produces `image`, if it pads only the height and the width and `image` has one
/// reader.
std::optional<PadAmounts> image_pad_before(const StepBuilder& builder, TensorId image);
/// The geometry of a node that reads the input of `pad`, and does that padding itself.
Geometry geometry_of(const Shapes& shapes, const Node& node, const std::optional<PadAmounts>& pad);

}  // namespace ferrule::cpu

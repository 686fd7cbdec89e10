// Kernels that slide a window over an NHWC image and treat each channel alone. Strides are in
// bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/core/bytes.h"

namespace ferrule::kernels {

/// One axis of a sliding window.
struct Slide {
  ptrdiff_t input = 0;
  ptrdiff_t output = 0;
  ptrdiff_t kernel = 1;
  ptrdiff_t stride = 1;
  ptrdiff_t dilation = 1;
  /// The input position of the first tap of output 0 is -pad.
  ptrdiff_t pad = 0;
};

/// Some channels of some rows of an image.
template <typename Byte>
struct ImageView {
  Byte* data = nullptr;
  ptrdiff_t pixel_stride = 0;
  ptrdiff_t row_stride = 0;

  Byte* at(ptrdiff_t y, ptrdiff_t x) const noexcept {
    return data + y * row_stride + x * pixel_stride;
  }
};

struct WindowArgs {
  ImageView<const std::byte> input;
  ImageView<std::byte> output;
  Slide y;
  Slide x;
  size_t channels = 0;
  OutputStage stage;
};

/// The input is float even for 8-bit tensors, less its zero point: a float holds these sums
/// exactly, and a fused multiply-add is one instruction where integers need two.
struct DepthwiseArgs : WindowArgs {
  /// For each vector of channels, its biases (float) or its scale block (8-bit), then a vector of
  /// float weights per tap.
  const std::byte* weights = nullptr;
  /// Whether to fetch the output's next `channels` channels, which the next call will write. The
  /// processor does not foresee writes that are a whole pixel apart.
  bool prefetches_output = false;
};

struct PoolArgs : WindowArgs {
  /// For maxima: what a window that reaches into the padding sees there, if `padding_counts`.
  bool padding_counts = false;
  float padding_value = 0;
  /// For 8-bit sums: one scale block.
  const std::byte* scale = nullptr;
};

/// For one output pixel of a resize: where its two sources start, in bytes, and their weights.
struct Blend {
  size_t first = 0;
  size_t second = 0;
  float first_weight = 0;
  float second_weight = 0;
};

/// Winograd's F(m, 3) turns a 3x3 convolution of an m by m tile into (m + 2)^2 products per channel
/// pair.
struct WinogradInputArgs {
  /// The (m + 2)^2 pixels under a tile, row by row.
  const float* const* pixels = nullptr;
  size_t channels = 0;
  /// Receives whole vectors of channels for each of the (m + 2)^2 points.
  std::byte* points = nullptr;
  size_t point_stride = 0;
};

struct WinogradOutputArgs {
  const std::byte* points = nullptr;
  size_t point_stride = 0;
  size_t channels = 0;
  const float* bias = nullptr;
  ImageView<std::byte> output;
  /// Null, or added before the clamp. It has the output's strides, and may be the output.
  const std::byte* residual = nullptr;
  /// The part of the tile that lies inside the image.
  ptrdiff_t height = 0;
  ptrdiff_t width = 0;
  OutputStage stage;
};

struct WinogradKernels {
  void (*transform_input)(const WinogradInputArgs& args) noexcept = nullptr;
  /// Returns how many channels it wrote. It stops before a vector with a sum that is not finite,
  /// since the transforms spread such values over the whole tile.
  size_t (*transform_output)(const WinogradOutputArgs& args) noexcept = nullptr;
};

}  // namespace ferrule::kernels

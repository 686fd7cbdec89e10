// The input and output transforms of Winograd's convolution. A GEMM does the work between them.
#pragma once

#include <cstddef>

#include "kernels/spatial/window.h"

namespace ferrule::kernels {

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

struct WinogradTransforms {
  void (*transform_input)(const WinogradInputArgs& args) noexcept = nullptr;
  /// Returns how many channels it wrote. It stops before a vector with a sum that is not finite,
  /// since the transforms spread such values over the whole tile.
  size_t (*transform_output)(const WinogradOutputArgs& args) noexcept = nullptr;
};

struct WinogradKernels {
  WinogradTransforms tile_2x2;
  WinogradTransforms tile_4x4;
};

/// F(4, 4) along a row: four outputs of four taps from seven products per channel pair. A tile is
/// one pixel high, and transform_output() writes either all of its channels or none.
struct WinogradRowKernels {
  static constexpr size_t kTile = 4;
  static constexpr size_t kPoints = 7;

  WinogradTransforms transforms;
  /// Writes the `length` weights that each segment of four of the `count` taps has at `point`.
  /// Returns how many segments it wrote; the others have only zeros there.
  size_t (*transform_weights)(const float* taps, size_t count, size_t length, size_t point,
                              float* to) noexcept = nullptr;
};

}  // namespace ferrule::kernels

// 8-bit depthwise convolution with a dot-product instruction, which sums four bytes in each lane.
//
// The four bytes are one channel in four rows of the image: a "quad". The kernel interleaves the
// rows under its window into a line of quads, and then spends one instruction on each column of the
// window. Where a quad has room for it, the same line serves the next output row too.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"
#include "kernels/spatial/window.h"

namespace ferrule::kernels {

/// How a window is laid on quads. It does not depend on the size of the image.
struct QuadLayout {
  static constexpr size_t kQuadRows = 4;
  static constexpr size_t kMostSteps = 128;
  /// A tile of the kernel has at most this many pixels in a row.
  static constexpr size_t kTilePixels = 8;

  /// Output rows that share a line: 1 or 2.
  size_t rows = 1;
  /// The quads that lie one under another in the window.
  size_t quads = 1;
  size_t columns = 1;
  /// 2 if each weight is the sum of two int8, since it needs nine bits without its zero point.
  size_t parts = 1;

  QuadLayout() = default;
  QuadLayout(const WindowAxis& y, const WindowAxis& x, size_t weight_parts) noexcept
      : quads(divide_up(static_cast<size_t>(y.kernel), kQuadRows)),
        columns(static_cast<size_t>(x.kernel)),
        parts(weight_parts) {
    if (y.dilation == 1 && static_cast<size_t>(y.kernel + y.stride) <= quads * kQuadRows) rows = 2;
  }

  /// Dot products for each output.
  size_t steps() const noexcept { return quads * columns * parts; }

  /// The outputs that one line serves. It should stay in the first-level cache, but be long beside
  /// the columns that the next line repeats.
  size_t line_outputs(const WindowAxis& x, size_t channels) const noexcept {
    constexpr size_t kLineBytes = 12 << 10;
    const size_t fitting =
        kLineBytes / (quads * channels * kQuadRows * static_cast<size_t>(x.stride));
    const auto overlap = static_cast<size_t>((x.kernel - 1) * x.dilation);
    return round_up(std::min(std::max(fitting, overlap + 1), static_cast<size_t>(x.output)),
                    kTilePixels);
  }
  /// The scratch for one row of quads. The kernel writes whole vectors past its last pixel.
  size_t quad_row_bytes(const WindowAxis& x, size_t channels) const noexcept {
    constexpr size_t kSpill = 256;
    const size_t width = (line_outputs(x, channels) - 1) * static_cast<size_t>(x.stride) +
                         static_cast<size_t>((x.kernel - 1) * x.dilation) + 1;
    return round_up(width * channels * kQuadRows, kSpill) + kSpill;
  }
};

struct DepthwiseDotArgs : WindowArgs {
  QuadLayout layout;
  /// For each vector of channels its scale block, and then a vector of quads of weights for each
  /// [quad][column][part][output row].
  const std::byte* weights = nullptr;
  /// Takes a stored byte to the form that the instruction reads.
  uint8_t flip = 0;
  /// The stored byte that stands for 0.
  uint8_t padding = 0;
  /// layout.quads times layout.quad_row_bytes().
  std::byte* line = nullptr;
};

struct DepthwiseDotKernels {
  static constexpr bool kUsesDotProducts = true;

  /// Null where there is no such instruction.
  void (*q8)(const DepthwiseDotArgs& args) noexcept = nullptr;
  /// Whether the instruction reads the image as int8, and not as uint8.
  bool reads_signed = false;
};

}  // namespace ferrule::kernels

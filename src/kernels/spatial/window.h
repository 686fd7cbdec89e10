// The arguments that kernels share when they move a window over an NHWC image and treat each
// channel alone. Strides are in bytes.
#pragma once

#include <cstddef>

#include "kernels/core/bytes.h"

namespace ferrule::kernels {

/// One axis of a window that moves over an image. A tap is one position in the window.
struct WindowAxis {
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
  WindowAxis y;
  WindowAxis x;
  size_t channels = 0;
  OutputStage stage;
};

}  // namespace ferrule::kernels

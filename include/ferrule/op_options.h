#pragma once

#include <cstdint>

namespace ferrule {

enum class Padding : uint8_t {
  valid,  ///< None: the window stays inside the image.
  same,   ///< ceil(size / stride) outputs; an odd total puts the extra row or column last.
};

/// A function applied to an operator's result as part of that operator.
enum class Activation : uint8_t { none, relu, relu6, relu_n1_to_1 };

/// A height and a width: of a window, a stride or a dilation.
struct Size2d {
  int32_t height = 1;
  int32_t width = 1;

  friend bool operator==(const Size2d&, const Size2d&) = default;
};

/// Which source position an output pixel of a resize stands for.
enum class Sampling : uint8_t {
  legacy,         ///< i * in / out
  align_corners,  ///< i * (in - 1) / (out - 1)
  half_pixel,     ///< (i + 0.5) * in / out - 0.5
};

}  // namespace ferrule

#pragma once

#include <optional>

#include "data/image.h"
#include "ferrule/tensor.h"

namespace ferrule {

/// The real values that stand for the pixel values 0 and 255.
struct PixelRange {
  double black = 0;
  double white = 1;
};

/// Converts and resizes an RGB image to an input that holds one image of 1 or 3 channels, which may
/// come last or first. Without a range, an 8-bit input takes the pixels over the full range of its
/// type, and any other is refused.
Tensor image_to_input(Image image, const TensorInfo& input, const std::optional<PixelRange>& range);

}  // namespace ferrule

// Segmentation outputs: finding their axes and colouring their classes.
#pragma once

#include <cstdint>
#include <optional>

#include "data/image_input.h"

namespace ferrule::processing {

/// The axes of an output that class_map() takes; nothing for any other.
std::optional<ImageShape> mask_shape(const TensorInfo& output, Layout layout);

/// The red, green and blue in which draw_mask() shows a class.
Colour class_colour(int32_t index);

}  // namespace ferrule::processing

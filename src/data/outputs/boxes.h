// From a detector's outputs to a list of boxes in the photo.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/outputs/box_layout.h"
#include "ferrule/processing.h"

namespace ferrule::processing {

/// find_boxes() for outputs whose layout is known. `own_labels` are used if `options` have none.
std::vector<Detection> decode_boxes(std::span<const Tensor> outputs, const BoxLayout& layout,
                                    const Mapping& mapping, const DetectionOptions& options,
                                    std::span<const std::string> own_labels);

/// The colour in which draw_boxes() shows a class.
Colour box_colour(size_t index);

}  // namespace ferrule::processing

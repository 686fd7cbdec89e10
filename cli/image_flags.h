// The options that say how an image becomes an input.
#pragma once

#include <vector>

#include "command.h"
#include "ferrule/processing.h"

namespace ferrule::cli {

/// --range, --mean, --std, --fit, --crop-fraction, --fill, --resize, --rotate, --bgr and --layout.
void add_image_flags(processing::ImageOptions& image, std::vector<Option>& options);

}  // namespace ferrule::cli

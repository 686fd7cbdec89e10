// The options that say how an image becomes an input.
#pragma once

#include <vector>

#include "command.h"
#include "ferrule/processing.h"

namespace ferrule::cli {

/// The flags for normalisation, size, channels and transparency.
void add_image_flags(processing::ImageOptions& image, processing::Colour& background,
                     std::vector<Option>& options);

}  // namespace ferrule::cli

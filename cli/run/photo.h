// The photo that a run was given, for drawing on it and for placing boxes in it.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "data/image_input.h"
#include "data/input.h"

namespace ferrule::cli {

struct Photo {
  processing::Image image;
  processing::Mapping mapping;
  /// The axes of the input that it became.
  processing::ImageShape input;
};

/// Reads again the first of `sources`, one for each input, that is an image.
std::optional<Photo> find_photo(const Program& program, std::span<const std::string> sources,
                                const processing::InputOptions& reading);

/// "#ff0000"
std::string format_colour(processing::Colour colour);

}  // namespace ferrule::cli

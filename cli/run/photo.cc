#include "run/photo.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace ferrule::cli {

std::optional<Photo> find_photo(const Program& program, std::span<const std::string> sources,
                                const processing::InputOptions& reading) {
  const auto source = std::ranges::find_if(sources, processing::is_image_file);
  if (source == sources.end()) return std::nullopt;
  processing::Image image = processing::read_image(*source, reading.background);
  const auto [tensor, mapping] =
      prepare_image(image, program, reading.image, static_cast<int>(source - sources.begin()));
  return Photo{std::move(image), mapping, image_shape(tensor.shape(), reading.image.layout)};
}

std::string format_colour(processing::Colour colour) {
  return fmt::format("#{:02x}{:02x}{:02x}", colour[0], colour[1], colour[2]);
}

}  // namespace ferrule::cli

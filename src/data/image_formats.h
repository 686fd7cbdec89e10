// The decoders behind decode_image(). Each gives upright RGB.
#pragma once

#include <cstddef>
#include <span>

#include "data/image.h"

namespace ferrule {

Image decode_jpeg(std::span<const std::byte> bytes);
Image decode_png(std::span<const std::byte> bytes);
Image decode_bmp(std::span<const std::byte> bytes);

/// The orientation in EXIF data that starts at its TIFF header; 1 when it has none.
int exif_orientation(std::span<const unsigned char> tiff);

}  // namespace ferrule

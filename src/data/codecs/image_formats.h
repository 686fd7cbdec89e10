// The decoders that decode_image() chooses from. Each gives upright RGB.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ferrule/image.h"

namespace ferrule::processing {

/// Whether `bytes` start as a JPEG, PNG, WebP or BMP file does.
bool is_image(std::span<const std::byte> bytes) noexcept;

Image decode_jpeg(std::span<const std::byte> bytes);
Image decode_png(std::span<const std::byte> bytes, Colour background);
Image decode_webp(std::span<const std::byte> bytes, Colour background);
Image decode_bmp(std::span<const std::byte> bytes, Colour background);

/// Rows of red, green, blue and alpha, as they look on `background`. Throws when transparency
/// leaves nothing to see, since a model would give an answer for the blank picture too.
Image lay_over(std::span<const uint8_t> rgba, int64_t width, int64_t height, Colour background);

/// Throws when an image of this size would be empty or past the limits.
void check_image_size(int64_t width, int64_t height);

/// The orientation in `exif`, which starts at its TIFF header or at "Exif" and may be empty, or
/// else in the XMP data of `file`; 1 when neither has one.
int find_orientation(std::span<const unsigned char> exif, std::span<const std::byte> file);

/// Undoes an EXIF orientation, 1 to 8. Any other number leaves the image as it is.
Image turn_upright(Image image, int orientation);

}  // namespace ferrule::processing

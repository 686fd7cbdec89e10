// Photos: decoding, turning and resizing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ferrule/tensor.h"

namespace ferrule {

/// Limits well above any camera's, which keep a small file from claiming all memory.
inline constexpr int64_t kMaxImagePixels = int64_t{1} << 28;
inline constexpr int64_t kMaxImageSide = 65535;

/// Rows of 8-bit pixels, top first: grey with 1 channel, RGB with 3.
class Image {
 public:
  /// A black image. Throws `invalid_input` when it would be empty or past the limits.
  Image(int64_t width, int64_t height, int64_t channels);

  int64_t height() const noexcept { return pixels_.shape()[0]; }
  int64_t width() const noexcept { return pixels_.shape()[1]; }
  int64_t channels() const noexcept { return pixels_.shape()[2]; }

  std::span<const uint8_t> pixels() const { return pixels_.values<uint8_t>(); }
  std::span<uint8_t> pixels() { return pixels_.mutable_values<uint8_t>(); }
  const uint8_t* row(int64_t y) const { return pixels().data() + y * width() * channels(); }
  uint8_t* row(int64_t y) { return pixels().data() + y * width() * channels(); }

 private:
  Tensor pixels_;
};

/// Whether `bytes` start as a JPEG, PNG or BMP file does.
bool is_image(std::span<const std::byte> bytes) noexcept;

/// Decodes to RGB and turns the image upright. Alpha is dropped, 16-bit samples keep their high
/// byte, and colour profiles are ignored. Throws `invalid_input` at a damaged or partial file.
Image decode_image(std::span<const std::byte> bytes);

/// Undoes an EXIF orientation, 1 to 8. Any other number leaves the image as it is.
Image turn_upright(Image image, int orientation);

/// The luma of an RGB image, by ITU-R BT.601.
Image to_grey(const Image& image);

/// Bilinear, with a filter that widens when shrinking so that every pixel counts. It gives the
/// pixels of Pillow's BILINEAR, with which most models' data was prepared, applied to the width
/// and then to the height.
Image resize(Image image, int64_t width, int64_t height);

}  // namespace ferrule

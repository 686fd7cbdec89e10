#include "ferrule/image.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "data/codecs/foreign.h"
#include "data/codecs/image_formats.h"
#include "data/read_file.h"
#include "tensor/parse.h"

namespace ferrule::processing {
namespace {

/// A picture that stays within this many levels of its background looks blank.
constexpr int kFaintest = 5;

using Decoder = Image (*)(std::span<const std::byte>, Colour);

Decoder find_decoder(std::span<const std::byte> bytes) noexcept {
  const std::string_view text = as_text(bytes);
  if (text.starts_with("\xFF\xD8\xFF")) {
    return [](std::span<const std::byte> file, Colour /*background*/) { return decode_jpeg(file); };
  }
  if (text.starts_with("\x89PNG")) return decode_png;
  if (text.starts_with("RIFF") && has_at(text, 8, "WEBP")) return decode_webp;
  return text.starts_with("BM") ? decode_bmp : nullptr;
}

std::optional<int> exif_orientation(std::span<const unsigned char> tiff) {
  // libexif reads the block as a JPEG file holds it: after this prefix, and in at most 64 KiB.
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  if (as_text(std::as_bytes(tiff)).starts_with(kPrefix)) tiff = tiff.subspan(kPrefix.size());
  std::vector<unsigned char> block(kPrefix.size() + std::min<size_t>(tiff.size(), UINT16_MAX));
  std::copy_n(tiff.begin(), block.size() - kPrefix.size(),
              std::ranges::copy(kPrefix, block.begin()).out);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(block.data(), static_cast<unsigned>(block.size())), exif_data_unref);
  if (!exif) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2)
    return std::nullopt;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

/// XMP is plain text in all the formats. It has the value in an attribute or in an element.
std::optional<int> xmp_orientation(std::string_view file) {
  constexpr std::string_view kName = "tiff:Orientation";
  const size_t found = file.find(kName);
  if (found == std::string_view::npos) return std::nullopt;
  const std::string_view rest = file.substr(found + kName.size(), 3);
  const size_t digit = rest.find_first_not_of("=\"'>");
  return digit == std::string_view::npos ? std::nullopt : parse_number<int>(rest.substr(digit, 1));
}

}  // namespace

void check_image_size(int64_t width, int64_t height) {
  if (width < 1 || height < 1) {
    fail(ErrorCode::invalid_input, "an image of {}x{} pixels is empty", width, height);
  }
  if (std::max(width, height) > kMaxImageSide || width * height > kMaxImagePixels) {
    fail(ErrorCode::over_limit,
         "an image of {}x{} is over the limit of {} pixels and {} a side; scale it down", width,
         height, kMaxImagePixels, kMaxImageSide);
  }
}

Image::Image(int64_t width, int64_t height, int64_t channels) {
  check_image_size(width, height);
  if (channels != 1 && channels != 3) {
    fail(ErrorCode::invalid_argument, "an image has 1 or 3 channels, not {}", channels);
  }
  pixels_ = Tensor(DType::uint8, {height, width, channels});
}

Image::Image(Tensor pixels) : pixels_(std::move(pixels)) {
  const Shape shape = pixels_.shape();
  const bool has_channels = shape.rank() == 3 && (shape[2] == 1 || shape[2] == 3);
  if (pixels_.dtype() != DType::uint8 || (shape.rank() != 2 && !has_channels)) {
    fail(ErrorCode::invalid_input,
         "an image is uint8[height, width, 3], or uint8[height, width] for grey, not {}",
         to_string(pixels_.info()));
  }
  check_image_size(shape[1], shape[0]);
  if (!has_channels) {
    const auto grey = std::make_shared<const Tensor>(std::move(pixels_));
    pixels_ = Tensor::borrow({DType::uint8, {shape[0], shape[1], 1}}, grey->bytes(), grey);
  }
}

bool is_image(std::span<const std::byte> bytes) noexcept { return find_decoder(bytes) != nullptr; }

Image decode_image(std::span<const std::byte> bytes, Colour background) {
  if (const Decoder decode = find_decoder(bytes)) return decode(bytes, background);
  refuse_foreign_file(bytes);
  fail(ErrorCode::invalid_input, "not a JPEG, PNG, WebP or BMP image");
}

Image read_image(const std::filesystem::path& path, Colour background) {
  return read_file(path, [background](auto bytes) { return decode_image(bytes, background); });
}

Image lay_over(std::span<const uint8_t> rgba, int64_t width, int64_t height, Colour background) {
  Image image(width, height, 3);
  uint8_t* rgb = image.row(0);
  int least_alpha = 255;
  int most_alpha = 0;
  int contrast = 0;
  for (size_t i = 0; i < static_cast<size_t>(width * height) * 4; i += 4) {
    const int alpha = rgba[i + 3];
    least_alpha = std::min(least_alpha, alpha);
    most_alpha = std::max(most_alpha, alpha);
    for (size_t c = 0; c < 3; ++c) {
      const int level = (rgba[i + c] * alpha + background[c] * (255 - alpha) + 127) / 255;
      contrast = std::max(contrast, std::abs(level - background[c]));
      *rgb++ = static_cast<uint8_t>(level);
    }
  }
  if (most_alpha == 0)
    fail(ErrorCode::invalid_input, "the image is blank: all of it is transparent");
  if (least_alpha < 255 && contrast <= kFaintest) {
    fail(ErrorCode::invalid_input,
         "the image is blank, since all that is not transparent has the colour of the background. "
         "Choose another with --background, or with the option `background`");
  }
  return image;
}

int find_orientation(std::span<const unsigned char> exif, std::span<const std::byte> file) {
  const std::optional<int> stated = exif_orientation(exif);
  return stated ? *stated : xmp_orientation(as_text(file)).value_or(1);
}

Image turn_upright(Image image, int orientation) {
  if (orientation < 2 || orientation > 8) return image;
  // Each orientation is a choice of mirroring the stored axes, and then of swapping them.
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirror_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool swap = orientation >= 5;
  const int64_t width = image.width();
  const int64_t height = image.height();
  const int64_t channels = image.channels();
  Image upright(swap ? height : width, swap ? width : height, channels);
  uint8_t* target = upright.row(0);
  for (int64_t y = 0; y < height; ++y) {
    const uint8_t* row = image.row(mirror_y ? height - 1 - y : y);
    for (int64_t x = 0; x < width; ++x) {
      std::copy_n(row + (mirror_x ? width - 1 - x : x) * channels, channels,
                  target + (swap ? x * height + y : y * width + x) * channels);
    }
  }
  return upright;
}

Image to_grey(const Image& image) {
  if (image.channels() == 1) return image;
  Image grey(image.width(), image.height(), 1);
  const uint8_t* rgb = image.row(0);
  for (uint8_t& luma : grey.pixels()) {
    // 0.299, 0.587 and 0.114 in 16 bits. They add up to 1, so a grey pixel keeps its value.
    luma = static_cast<uint8_t>((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 0x8000) >> 16);
    rgb += 3;
  }
  return grey;
}

}  // namespace ferrule::processing

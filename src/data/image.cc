#include "data/image.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "data/image_formats.h"

namespace ferrule {
namespace {

struct Format {
  std::string_view magic;
  Image (*decode)(std::span<const std::byte>);
};

constexpr std::array<Format, 3> kFormats = {{
    {"\xFF\xD8\xFF", decode_jpeg},
    {"\x89PNG", decode_png},
    {"BM", decode_bmp},
}};

const Format* find_format(std::span<const std::byte> bytes) noexcept {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  for (const Format& format : kFormats) {
    if (text.starts_with(format.magic)) return &format;
  }
  return nullptr;
}

}  // namespace

Image::Image(int64_t width, int64_t height, int64_t channels) {
  if (width < 1 || height < 1) {
    fail(ErrorCode::invalid_input, "an image of {}x{} pixels is empty", width, height);
  }
  if (std::max(width, height) > kMaxImageSide || width * height > kMaxImagePixels) {
    fail(ErrorCode::invalid_input,
         "an image of {}x{} is over the limit of {} pixels and {} a side; scale it down", width,
         height, kMaxImagePixels, kMaxImageSide);
  }
  pixels_ = Tensor(DType::uint8, {height, width, channels});
}

bool is_image(std::span<const std::byte> bytes) noexcept { return find_format(bytes) != nullptr; }

Image decode_image(std::span<const std::byte> bytes) {
  const Format* format = find_format(bytes);
  if (format == nullptr) fail(ErrorCode::invalid_input, "not a JPEG, PNG or BMP image");
  return format->decode(bytes);
}

int exif_orientation(std::span<const unsigned char> tiff) {
  // libexif reads the block as a JPEG file holds it: after this prefix, and in at most 64 KiB.
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  std::vector<unsigned char> block(kPrefix.size() + std::min<size_t>(tiff.size(), UINT16_MAX));
  std::copy_n(tiff.begin(), block.size() - kPrefix.size(),
              std::ranges::copy(kPrefix, block.begin()).out);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(block.data(), static_cast<unsigned>(block.size())), exif_data_unref);
  if (!exif) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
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
  Image grey(image.width(), image.height(), 1);
  const uint8_t* rgb = image.row(0);
  for (uint8_t& luma : grey.pixels()) {
    // 0.299, 0.587 and 0.114 in 16 bits. They add up to 1, so a grey pixel keeps its value.
    luma = static_cast<uint8_t>((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 0x8000) >> 16);
    rgb += 3;
  }
  return grey;
}

}  // namespace ferrule

#include <spng.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/file.h"
#include "data/codecs/image_formats.h"
#include "data/read_file.h"

namespace ferrule::processing {
namespace {

/// Bounds the EXIF data.
constexpr size_t kMaxMetadataBytes = size_t{256} << 20;

/// The file without the chunks that have no effect on its pixels. Editors can write thousands of
/// text chunks, and libspng 0.7 refuses a file with over 1,000, whatever its option says.
class PixelChunks {
 public:
  explicit PixelChunks(std::string_view file) : rest_(file) {}

  static int read(spng_ctx* /*decoder*/, void* self, void* target, size_t length) {
    return static_cast<PixelChunks*>(self)->copy_to(static_cast<char*>(target), length);
  }

 private:
  /// A chunk is its length, its type, its data and a checksum.
  static constexpr size_t kFrameBytes = 12;
  static constexpr size_t kSignatureBytes = 8;

  int copy_to(char* target, size_t length) {
    while (length > 0) {
      while (left_in_chunk_ == 0 && !rest_.empty()) enter_or_skip_chunk();
      if (rest_.empty()) return SPNG_IO_EOF;
      const size_t count = rest_.copy(target, std::min(length, left_in_chunk_));
      rest_.remove_prefix(count);
      left_in_chunk_ -= count;
      target += count;
      length -= count;
    }
    return 0;
  }

  void enter_or_skip_chunk() {
    size_t length = 0;
    for (const char byte : rest_.substr(0, 4)) length = length << 8 | static_cast<uint8_t>(byte);
    const bool is_optional = rest_.size() > 4 && rest_[4] >= 'a' && rest_[4] <= 'z';
    if (is_optional && !has_at(rest_, 4, "tRNS") && !has_at(rest_, 4, "eXIf")) {
      rest_.remove_prefix(std::min(length + kFrameBytes, rest_.size()));
    } else {
      left_in_chunk_ = length + kFrameBytes;
    }
  }

  std::string_view rest_;
  size_t left_in_chunk_ = kSignatureBytes;
};

void check(int status) {
  if (status == SPNG_OK) return;
  if (status == SPNG_IO_EOF) fail(ErrorCode::invalid_input, "the PNG file is cut short");
  fail(ErrorCode::invalid_input, "the PNG file is damaged: {}", spng_strerror(status));
}

std::unique_ptr<spng_ctx, void (*)(spng_ctx*)> new_context(int flags) {
  spng_ctx* context = spng_ctx_new(flags);
  if (context == nullptr) throw std::bad_alloc();
  return {context, spng_ctx_free};
}

/// Cameras and microscopes store 8 to 12 bits in 16, and the file does not say how many.
void refuse_unscaled_samples(const spng_ihdr& header, std::span<const uint8_t> levels) {
  constexpr uint8_t kMostOf12Bits = 15;
  if (header.bit_depth != 16 || std::ranges::max(levels) > kMostOf12Bits) return;
  fail(ErrorCode::invalid_input,
       "the image has 16 bits and no value over 4095, so it would be black; scale it to fill 8 or "
       "16 bits");
}

Image decode_png_pixels(spng_ctx* decoder, Colour background) {
  spng_ihdr header{};
  check(spng_get_ihdr(decoder, &header));
  check_image_size(header.width, header.height);
  // Any failure to read the chunks before the pixels shows here first.
  spng_trns transparent{};
  const int status = spng_get_trns(decoder, &transparent);
  if (status != SPNG_ECHUNKAVAIL) check(status);
  if (status == SPNG_OK || header.color_type == SPNG_COLOR_TYPE_GRAYSCALE_ALPHA ||
      header.color_type == SPNG_COLOR_TYPE_TRUECOLOR_ALPHA) {
    std::vector<uint8_t> rgba(size_t{4} * header.width * header.height);
    check(spng_decode_image(decoder, rgba.data(), rgba.size(), SPNG_FMT_RGBA8, SPNG_DECODE_TRNS));
    return lay_over(rgba, header.width, header.height, background);
  }
  Image image(header.width, header.height, 3);
  check(spng_decode_image(decoder, image.row(0), image.pixels().size(), SPNG_FMT_RGB8, 0));
  refuse_unscaled_samples(header, image.pixels());
  return image;
}

}  // namespace

Image decode_png(std::span<const std::byte> bytes, Colour background) {
  const auto decoder = new_context(0);
  check(spng_set_chunk_limits(decoder.get(), kMaxMetadataBytes, kMaxMetadataBytes));
  PixelChunks chunks(as_text(bytes));
  check(spng_set_png_stream(decoder.get(), PixelChunks::read, &chunks));
  Image image = decode_png_pixels(decoder.get(), background);
  check(spng_decode_chunks(decoder.get()));  // EXIF data may follow the pixels.

  spng_exif exif{};
  if (spng_get_exif(decoder.get(), &exif) != SPNG_OK) exif = {};
  const auto* tiff = reinterpret_cast<const unsigned char*>(exif.data);
  return turn_upright(std::move(image), find_orientation({tiff, exif.length}, bytes));
}

void write_png(const std::filesystem::path& path, const Image& image) {
  const auto encoder = new_context(SPNG_CTX_ENCODER);
  spng_ihdr header{
      .width = static_cast<uint32_t>(image.width()),
      .height = static_cast<uint32_t>(image.height()),
      .bit_depth = 8,
      .color_type = static_cast<uint8_t>(image.channels() == 1 ? SPNG_COLOR_TYPE_GRAYSCALE
                                                               : SPNG_COLOR_TYPE_TRUECOLOR)};
  const auto require = [&path](int status) {
    if (status == SPNG_OK) return;
    fail(ErrorCode::io, "cannot write {}: {}", quote(path.string()), spng_strerror(status));
  };
  require(spng_set_option(encoder.get(), SPNG_ENCODE_TO_BUFFER, 1));
  require(spng_set_ihdr(encoder.get(), &header));
  require(spng_encode_image(encoder.get(), image.row(0), image.pixels().size(), SPNG_FMT_PNG,
                            SPNG_ENCODE_FINALIZE));
  size_t size = 0;
  int status = SPNG_OK;
  const std::unique_ptr<void, void (*)(void*)> file(
      spng_get_png_buffer(encoder.get(), &size, &status), std::free);
  require(status);
  write_file_atomically(path, {{static_cast<const std::byte*>(file.get()), size}});
}

}  // namespace ferrule::processing

#include <spng.h>

#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "data/codecs/image_formats.h"

namespace ferrule::processing {
namespace {

/// Bounds the text and profiles beside the pixels, which are compressed too.
constexpr size_t kMaxMetadataBytes = size_t{256} << 20;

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

}  // namespace

Image decode_png(std::span<const std::byte> bytes) {
  const auto decoder = new_context(0);
  check(spng_set_chunk_limits(decoder.get(), kMaxMetadataBytes, kMaxMetadataBytes));
  check(spng_set_png_buffer(decoder.get(), bytes.data(), bytes.size()));
  spng_ihdr header{};
  check(spng_get_ihdr(decoder.get(), &header));

  Image image(header.width, header.height, 3);
  check(spng_decode_image(decoder.get(), image.row(0), image.pixels().size(), SPNG_FMT_RGB8, 0));
  check(spng_decode_chunks(decoder.get()));  // EXIF data may follow the pixels.

  spng_exif exif{};
  if (spng_get_exif(decoder.get(), &exif) != SPNG_OK) return image;
  const auto* tiff = reinterpret_cast<const unsigned char*>(exif.data);
  return turn_upright(std::move(image), exif_orientation({tiff, exif.length}));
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

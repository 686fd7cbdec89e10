#include <spng.h>

#include <memory>
#include <new>
#include <utility>

#include "base/fail.h"
#include "data/image_formats.h"

namespace ferrule {
namespace {

/// Bounds the text and profiles beside the pixels, which are compressed too.
constexpr size_t kMaxMetadataBytes = size_t{256} << 20;

void check(int status) {
  if (status == SPNG_OK) return;
  if (status == SPNG_IO_EOF) fail(ErrorCode::invalid_input, "the PNG file is cut short");
  fail(ErrorCode::invalid_input, "the PNG file is damaged: {}", spng_strerror(status));
}

}  // namespace

Image decode_png(std::span<const std::byte> bytes) {
  const std::unique_ptr<spng_ctx, void (*)(spng_ctx*)> decoder(spng_ctx_new(0), spng_ctx_free);
  if (!decoder) throw std::bad_alloc();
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

}  // namespace ferrule

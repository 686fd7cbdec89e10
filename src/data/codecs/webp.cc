#include <webp/demux.h>

#include <memory>
#include <utility>

#include "base/fail.h"
#include "data/codecs/image_formats.h"

namespace ferrule::processing {
namespace {

[[noreturn]] void refuse_webp() {
  fail(ErrorCode::invalid_input, "the WebP file is cut short, or damaged");
}

std::span<const unsigned char> exif_chunk(const WebPDemuxer* container) {
  WebPChunkIterator exif{};
  if (WebPDemuxGetChunk(container, "EXIF", 1, &exif) == 0) return {};
  const WebPData data = exif.chunk;
  WebPDemuxReleaseChunkIterator(&exif);
  return {data.bytes, data.size};
}

}  // namespace

Image decode_webp(std::span<const std::byte> bytes, Colour background) {
  const WebPData file{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> container(WebPDemux(&file),
                                                                       WebPDemuxDelete);
  if (!container) refuse_webp();
  const int64_t width = WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_WIDTH);
  const int64_t height = WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_HEIGHT);
  check_image_size(width, height);

  // This decoder takes a still image as an animation of one frame, and gives RGBA.
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&file, nullptr), WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  int timestamp = 0;
  if (!decoder || WebPAnimDecoderGetNext(decoder.get(), &rgba, &timestamp) == 0) refuse_webp();
  Image image =
      lay_over({rgba, static_cast<size_t>(width * height * 4)}, width, height, background);
  return turn_upright(std::move(image), find_orientation(exif_chunk(container.get()), bytes));
}

}  // namespace ferrule::processing

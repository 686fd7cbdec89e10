// Uncompressed Windows bitmaps.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "data/codecs/image_formats.h"

namespace ferrule::processing {
namespace {

/// Positions in the file. The oldest header, of 12 bytes, has 16-bit sizes and ends after the
/// depth.
constexpr size_t kPixelOffsetField = 10;
constexpr size_t kHeaderStart = 14;
constexpr size_t kCompressionField = 30;
constexpr size_t kColourCountField = 46;
constexpr size_t kMasksField = 54;
constexpr size_t kAlphaMaskField = 66;
constexpr uint32_t kCoreHeaderBytes = 12;
constexpr uint32_t kInfoHeaderBytes = 40;

constexpr uint32_t kUncompressed = 0;
constexpr uint32_t kBitFields = 3;

using Bytes = std::span<const std::byte>;

Bytes section(Bytes file, uint64_t offset, uint64_t size) {
  if (offset > file.size() || size > file.size() - offset) {
    fail(ErrorCode::invalid_input, "the BMP file is cut short");
  }
  return file.subspan(offset, size);
}

template <typename T>
T field(Bytes file, size_t offset) {
  T value;
  std::memcpy(&value, section(file, offset, sizeof(T)).data(), sizeof(T));
  return value;
}

struct Header {
  int64_t width = 0;
  /// Negative when the rows are stored top first.
  int64_t height = 0;
  size_t depth = 0;
  /// Where red, green, blue and perhaps alpha lie in a pixel of 16 bits or more.
  std::vector<uint32_t> masks = {0xFF0000, 0xFF00, 0xFF};
  /// Blue, green and red for each index.
  Bytes palette;
  size_t palette_stride = 4;
};

Header read_header(Bytes file) {
  const auto header_bytes = field<uint32_t>(file, kHeaderStart);
  const bool core = header_bytes == kCoreHeaderBytes;
  Header header = core ? Header{.width = field<uint16_t>(file, 18),
                                .height = field<uint16_t>(file, 20),
                                .depth = field<uint16_t>(file, 24),
                                .palette_stride = 3}
                       : Header{.width = field<int32_t>(file, 18),
                                .height = field<int32_t>(file, 22),
                                .depth = field<uint16_t>(file, 28)};
  constexpr std::array<size_t, 7> kDepths = {1, 2, 4, 8, 16, 24, 32};
  if ((!core && header_bytes < kInfoHeaderBytes) ||
      std::ranges::count(kDepths, header.depth) == 0) {
    fail(ErrorCode::invalid_input, "the BMP header is damaged");
  }

  const uint32_t compression = core ? kUncompressed : field<uint32_t>(file, kCompressionField);
  if (compression == kBitFields) {
    std::ranges::copy(field<std::array<uint32_t, 3>>(file, kMasksField), header.masks.begin());
    if (header.depth > 8 && kHeaderStart + header_bytes > kAlphaMaskField) {
      header.masks.push_back(field<uint32_t>(file, kAlphaMaskField));
    }
  } else if (compression != kUncompressed) {
    fail(ErrorCode::unsupported, "compressed BMP files are not supported; save the image as PNG");
  } else if (header.depth == 16) {
    header.masks = {0x7C00, 0x3E0, 0x1F};
  }

  if (header.depth <= 8) {
    const uint64_t listed = core ? 0 : field<uint32_t>(file, kColourCountField);
    const uint64_t colours = listed == 0 ? uint64_t{1} << header.depth : listed;
    header.palette =
        section(file, kHeaderStart + uint64_t{header_bytes}, colours * header.palette_stride);
  }
  return header;
}

void decode_indexed_row(const Header& header, Bytes row, uint8_t* rgb) {
  for (size_t bit = 0; bit < static_cast<size_t>(header.width) * header.depth;
       bit += header.depth) {
    const size_t shifted = std::to_integer<size_t>(row[bit / 8]) >> (8 - header.depth - bit % 8);
    const size_t entry = (shifted & ((size_t{1} << header.depth) - 1)) * header.palette_stride;
    if (entry >= header.palette.size()) {
      fail(ErrorCode::invalid_input, "the BMP file is damaged: a pixel is not in its palette");
    }
    for (size_t c = 0; c < 3; ++c) *rgb++ = std::to_integer<uint8_t>(header.palette[entry + 2 - c]);
  }
}

void decode_direct_row(const Header& header, Bytes row, uint8_t* rgb) {
  const size_t pixel_bytes = header.depth / 8;
  for (size_t x = 0; x < static_cast<size_t>(header.width); ++x) {
    uint32_t pixel = 0;
    std::memcpy(&pixel, &row[x * pixel_bytes], pixel_bytes);
    for (const uint64_t mask : header.masks) {
      *rgb++ = mask == 0 ? 0 : static_cast<uint8_t>((pixel & mask) * 255 / mask);
    }
  }
}

Image with_bmp_alpha(std::span<uint8_t> rgba, int64_t width, int64_t height, Colour background) {
  // Many writers declare an alpha channel and leave it at zero, which viewers show as opaque.
  bool is_used = false;
  for (size_t i = 3; i < rgba.size(); i += 4) is_used |= rgba[i] != 0;
  for (size_t i = 3; !is_used && i < rgba.size(); i += 4) rgba[i] = 255;
  return lay_over(rgba, width, height, background);
}

}  // namespace

Image decode_bmp(Bytes bytes, Colour background) {
  const Header header = read_header(bytes);
  check_image_size(header.width, std::abs(header.height));
  const auto height = static_cast<size_t>(std::abs(header.height));
  const size_t stride = divide_up(static_cast<size_t>(header.width) * header.depth, 32) * 4;
  const Bytes rows = section(bytes, field<uint32_t>(bytes, kPixelOffsetField), stride * height);
  const auto channels = static_cast<int64_t>(header.masks.size());
  Tensor pixels(DType::uint8, {std::abs(header.height), header.width, channels});
  const std::span<uint8_t> levels = pixels.mutable_values<uint8_t>();
  const auto decode_row = header.depth <= 8 ? decode_indexed_row : decode_direct_row;
  for (size_t y = 0; y < height; ++y) {
    const size_t stored = header.height < 0 ? y : height - 1 - y;
    decode_row(header, rows.subspan(stored * stride, stride), &levels[levels.size() / height * y]);
  }
  if (channels == 3) return Image(std::move(pixels));
  return with_bmp_alpha(levels, header.width, std::abs(header.height), background);
}

}  // namespace ferrule::processing

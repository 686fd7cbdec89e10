// Photos: reading, writing, and fitting them to a size. Part of the data library.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>

#include "ferrule/export.h"
#include "ferrule/tensor.h"

namespace ferrule::processing {

/// Limits well above any camera's, which keep a small file from claiming all memory.
inline constexpr int64_t kMaxImagePixels = int64_t{1} << 28;
inline constexpr int64_t kMaxImageSide = 65535;

/// Rows of 8-bit pixels, top first: grey with 1 channel, RGB with 3.
class FERRULE_API Image {
 public:
  /// A black image. Throws when it would be empty or past the limits.
  Image(int64_t width, int64_t height, int64_t channels);
  /// From uint8[height, width, channels], or uint8[height, width] for grey. Tensor::borrow() lets
  /// it read a camera's frame without a copy.
  explicit Image(Tensor pixels);

  int64_t height() const noexcept { return pixels_.shape()[0]; }
  int64_t width() const noexcept { return pixels_.shape()[1]; }
  int64_t channels() const noexcept { return pixels_.shape()[2]; }

  /// uint8[height, width, channels]
  const Tensor& tensor() const& noexcept { return pixels_; }
  Tensor tensor() && noexcept { return std::move(pixels_); }
  std::span<const uint8_t> pixels() const& { return pixels_.values<uint8_t>(); }
  std::span<uint8_t> pixels() & { return pixels_.mutable_values<uint8_t>(); }
  SharedSpan<uint8_t> pixels() && { return std::move(pixels_).mutable_values<uint8_t>(); }
  const uint8_t* row(int64_t y) const& { return pixels().data() + y * width() * channels(); }
  uint8_t* row(int64_t y) & { return pixels().data() + y * width() * channels(); }
  SharedSpan<uint8_t> row(int64_t y) && {
    const auto length = static_cast<size_t>(width() * channels());
    return std::move(*this).pixels().subspan(static_cast<size_t>(y) * length, length);
  }

 private:
  Tensor pixels_;
};

/// Red, green and blue.
using Colour = std::array<uint8_t, 3>;
inline constexpr Colour kWhite = {255, 255, 255};

/// Decodes a JPEG, PNG, WebP or BMP file to RGB, turns it upright and lays it over `background`.
/// 16-bit samples keep their high byte, and colour profiles are ignored. Throws at a damaged or
/// partial file, and at a transparent one of which nothing shows against the background.
FERRULE_API Image read_image(const std::filesystem::path& path, Colour background = kWhite);
FERRULE_API Image decode_image(std::span<const std::byte> bytes, Colour background = kWhite);

/// Writes the whole file or nothing.
FERRULE_API void write_png(const std::filesystem::path& path, const Image& image);

/// The luma of ITU-R BT.601.
FERRULE_API Image to_grey(const Image& image);

/// What becomes of an image whose proportions are not those asked for.
enum class Fit : uint8_t {
  stretch,    ///< All of it fills the result.
  crop,       ///< Its centre fills the result.
  letterbox,  ///< All of it lies in the middle of the result, between two bars.
};

enum class Interpolation : uint8_t {
  bilinear,  ///< Antialiased: the pixels of Pillow's BILINEAR, width first.
  nearest,   ///< The pixel under the centre of each new one.
  bicubic,   ///< Antialiased: the pixels of Pillow's BICUBIC, width first.
};

/// What is not set comes from the model's metadata, where there is a model that states it.
struct ResizeOptions {
  /// By default Fit::stretch.
  std::optional<Fit> fit;
  /// By default Interpolation::bilinear.
  std::optional<Interpolation> interpolation;
  /// Anticlockwise, before all else.
  int quarter_turns = 0;
  /// The part of each side that Fit::crop keeps of the largest crop, by default 1. ImageNet models
  /// use 0.875.
  std::optional<double> crop_fraction;
  /// The grey level of a letterbox's bars, by default 0.
  std::optional<uint8_t> fill;
  /// In place of `crop_fraction`: scales the whole image and then cuts the result out of its
  /// centre, as torchvision and transformers do. This is the length that Fit::crop gives the
  /// shorter side, and Fit::stretch both sides.
  std::optional<int64_t> shortest_edge;
};

FERRULE_API Image resize(const Image& image, int64_t width, int64_t height,
                         const ResizeOptions& options = {});

/// In pixels from the top left corner of an image: the first pixel's centre is {0.5, 0.5}.
struct Point {
  double x = 0;
  double y = 0;
};

struct Box {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;
};

/// Where resize() puts a source image in its result. Nothing is clipped: a point on a letterbox's
/// bar lies outside the source.
class FERRULE_API Mapping {
 public:
  Mapping(int64_t source_width, int64_t source_height, int64_t width, int64_t height,
          const ResizeOptions& options = {});

  int64_t source_width() const noexcept { return source_width_; }
  int64_t source_height() const noexcept { return source_height_; }
  /// Of the result. Coordinates that a model gives as fractions are multiplied by these.
  int64_t width() const noexcept { return width_; }
  int64_t height() const noexcept { return height_; }

  Point to_source(Point point) const noexcept;
  Box to_source(const Box& box) const noexcept;
  Point from_source(Point point) const noexcept;

 private:
  friend Image resize(const Image& image, int64_t width, int64_t height,
                      const ResizeOptions& options);

  struct Region {
    int64_t x = 0;
    int64_t y = 0;
    int64_t width = 0;
    int64_t height = 0;
  };

  int64_t source_width_;
  int64_t source_height_;
  int64_t width_;
  int64_t height_;
  int quarter_turns_;
  /// This part of the turned source is scaled onto that region, which may overhang the result.
  Region taken_;
  Region covered_;
};

}  // namespace ferrule::processing

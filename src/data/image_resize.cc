// Resizes, crops and letterboxes images, with the same pixels as Pillow.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "data/codecs/image_formats.h"
#include "ferrule/image.h"

namespace ferrule::processing {
namespace {

/// Weights are in fixed point. This precision, and rounding to 8 bits after a pass along the rows
/// and again after one down the columns, is what makes the pixels equal Pillow's.
constexpr int kWeightBits = 22;

/// The source pixels that make one result pixel, along one axis.
struct Taps {
  int64_t first = 0;
  std::vector<int32_t> weights;
};

/// A triangle about the centre of result pixel `i`, cut off at the edges and normalised.
Taps taps_for(int64_t i, int64_t source_size, int64_t result_size) {
  const double scale = static_cast<double>(source_size) / static_cast<double>(result_size);
  const double radius = std::max(scale, 1.0);
  const double centre = (static_cast<double>(i) + 0.5) * scale;
  const int64_t first = std::max<int64_t>(std::llround(centre - radius), 0);
  const int64_t end = std::min<int64_t>(std::llround(centre + radius), source_size);

  std::vector<double> heights;
  for (int64_t x = first; x < end; ++x) {
    heights.push_back(std::max(1 - std::abs(static_cast<double>(x) - centre + 0.5) / radius, 0.0));
  }
  const double total = std::accumulate(heights.begin(), heights.end(), 0.0);
  Taps taps{first};
  for (const double height : heights) {
    taps.weights.push_back(static_cast<int32_t>(std::lround(height / total * (1 << kWeightBits))));
  }
  return taps;
}

uint8_t blend(const Taps& taps, const uint8_t* line, int64_t stride) {
  int32_t sum = 1 << (kWeightBits - 1);
  int64_t position = taps.first * stride;
  for (const int32_t weight : taps.weights) {
    sum += weight * line[position];
    position += stride;
  }
  return static_cast<uint8_t>(std::min(sum >> kWeightBits, 255));
}

Image resize_rows(const Image& image, int64_t width) {
  const int64_t channels = image.channels();
  Image result(width, image.height(), channels);
  std::vector<Taps> columns(static_cast<size_t>(width));
  for (int64_t x = 0; Taps & taps : columns) taps = taps_for(x++, image.width(), width);
  uint8_t* target = result.row(0);
  for (int64_t y = 0; y < image.height(); ++y) {
    const uint8_t* row = image.row(y);
    for (const Taps& taps : columns) {
      for (int64_t c = 0; c < channels; ++c) *target++ = blend(taps, row + c, channels);
    }
  }
  return result;
}

Image resize_columns(const Image& image, int64_t height) {
  const int64_t stride = image.width() * image.channels();
  Image result(image.width(), height, image.channels());
  const uint8_t* top = image.row(0);
  uint8_t* target = result.row(0);
  for (int64_t y = 0; y < height; ++y) {
    const Taps taps = taps_for(y, image.height(), height);
    for (int64_t x = 0; x < stride; ++x) *target++ = blend(taps, top + x, stride);
  }
  return result;
}

Image resize_nearest(const Image& image, int64_t width, int64_t height) {
  const int64_t channels = image.channels();
  Image result(width, height, channels);
  uint8_t* target = result.row(0);
  for (int64_t y = 0; y < height; ++y) {
    const uint8_t* row = image.row((2 * y + 1) * image.height() / (2 * height));
    for (int64_t x = 0; x < width; ++x) {
      const int64_t column = (2 * x + 1) * image.width() / (2 * width);
      target = std::copy_n(row + column * channels, channels, target);
    }
  }
  return result;
}

Image cut_out(const Image& image, int64_t left, int64_t top, int64_t width, int64_t height) {
  const int64_t channels = image.channels();
  Image region(width, height, channels);
  for (int64_t y = 0; y < height; ++y) {
    std::copy_n(image.row(top + y) + left * channels, width * channels, region.row(y));
  }
  return region;
}

void paste(const Image& region, int64_t left, int64_t top, Image& image) {
  const int64_t channels = image.channels();
  for (int64_t y = 0; y < region.height(); ++y) {
    std::copy_n(region.row(y), region.width() * channels, image.row(top + y) + left * channels);
  }
}

bool has_size(const Image& image, int64_t width, int64_t height) {
  return image.width() == width && image.height() == height;
}

}  // namespace

Image resize(const Image& image, int64_t width, int64_t height, const ResizeOptions& options) {
  const Mapping mapping(image.width(), image.height(), width, height, options);
  const Mapping::Region& taken = mapping.taken_;
  const Mapping::Region& covered = mapping.covered_;

  // A stage that has nothing to do makes no copy.
  Image result(Tensor::borrow(image.tensor().info(), image.tensor().bytes()));
  constexpr std::array kOrientationUndoneByTurns = {1, 8, 3, 6};
  result = turn_upright(std::move(result), kOrientationUndoneByTurns[mapping.quarter_turns_]);
  if (!has_size(result, taken.width, taken.height)) {
    result = cut_out(result, taken.x, taken.y, taken.width, taken.height);
  }
  if (options.interpolation == Interpolation::nearest) {
    result = resize_nearest(result, covered.width, covered.height);
  }
  if (result.width() != covered.width) result = resize_rows(result, covered.width);
  if (result.height() != covered.height) result = resize_columns(result, covered.height);

  Image framed(width, height, image.channels());
  std::ranges::fill(framed.pixels(), options.fill);
  paste(result, covered.x, covered.y, framed);
  return framed;
}

}  // namespace ferrule::processing

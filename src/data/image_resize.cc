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

/// One axis is scaled to `scaled` pixels, of which `count` from `first` on lie in the result. Only
/// those are computed, since a very long image would otherwise be huge before it is cropped.
struct Scaling {
  int64_t scaled;
  int64_t first;
  int64_t count;
};

/// For an axis that is scaled to `scaled` pixels and laid at `offset` in one of `size`.
Scaling visible_part(int64_t offset, int64_t scaled, int64_t size) {
  const int64_t first = std::max<int64_t>(-offset, 0);
  return {scaled, first, std::min(scaled, size - offset) - first};
}

/// The source pixels that make one result pixel, along one axis.
struct Taps {
  int64_t first = 0;
  std::vector<int32_t> weights;
};

double triangle_at(double distance) { return std::max(1 - distance, 0.0); }

/// Keys' cubic with a = -0.5.
double cubic_at(double distance) {
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? -0.5 * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/// The filter about the centre of scaled pixel `i`, cut off at the edges and normalised.
Taps taps_for(int64_t i, int64_t source_size, int64_t scaled_size, Interpolation filter) {
  if (filter == Interpolation::nearest || source_size == scaled_size) {
    return {(2 * i + 1) * source_size / (2 * scaled_size), {1 << kWeightBits}};
  }
  const bool cubic = filter == Interpolation::bicubic;
  const double scale = static_cast<double>(source_size) / static_cast<double>(scaled_size);
  const double stretch = std::max(scale, 1.0);
  const double radius = cubic ? 2 * stretch : stretch;
  const double centre = (static_cast<double>(i) + 0.5) * scale;
  const int64_t first = std::max<int64_t>(std::llround(centre - radius), 0);
  const int64_t end = std::min<int64_t>(std::llround(centre + radius), source_size);

  std::vector<double> heights;
  for (int64_t x = first; x < end; ++x) {
    const double distance = std::abs(static_cast<double>(x) - centre + 0.5) / stretch;
    heights.push_back(cubic ? cubic_at(distance) : triangle_at(distance));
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
  return static_cast<uint8_t>(std::clamp(sum >> kWeightBits, 0, 255));
}

Image resize_rows(const Image& image, const Scaling& across, Interpolation filter) {
  const int64_t channels = image.channels();
  Image result(across.count, image.height(), channels);
  std::vector<Taps> columns(static_cast<size_t>(across.count));
  for (int64_t x = across.first; Taps & taps : columns) {
    taps = taps_for(x++, image.width(), across.scaled, filter);
  }
  uint8_t* target = result.row(0);
  for (int64_t y = 0; y < image.height(); ++y) {
    const uint8_t* row = image.row(y);
    for (const Taps& taps : columns) {
      for (int64_t c = 0; c < channels; ++c) *target++ = blend(taps, row + c, channels);
    }
  }
  return result;
}

Image resize_columns(const Image& image, const Scaling& down, Interpolation filter) {
  const int64_t stride = image.width() * image.channels();
  Image result(image.width(), down.count, image.channels());
  const uint8_t* top = image.row(0);
  uint8_t* target = result.row(0);
  for (int64_t y = down.first; y < down.first + down.count; ++y) {
    const Taps taps = taps_for(y, image.height(), down.scaled, filter);
    for (int64_t x = 0; x < stride; ++x) *target++ = blend(taps, top + x, stride);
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

bool changes(const Scaling& scaling, int64_t size) {
  return scaling.scaled != size || scaling.count != size;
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
  const Interpolation filter = options.interpolation.value_or(Interpolation::bilinear);
  const Scaling across = visible_part(covered.x, covered.width, width);
  const Scaling down = visible_part(covered.y, covered.height, height);
  if (changes(across, result.width())) result = resize_rows(result, across, filter);
  if (changes(down, result.height())) result = resize_columns(result, down, filter);

  Image framed(width, height, image.channels());
  std::ranges::fill(framed.pixels(), options.fill.value_or(0));
  paste(result, covered.x + across.first, covered.y + down.first, framed);
  return framed;
}

}  // namespace ferrule::processing

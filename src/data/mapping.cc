// Maps points between a source image and the model's input that was made from it.

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "data/codecs/image_formats.h"
#include "ferrule/image.h"

namespace ferrule::processing {
namespace {

/// The same place in a `width` by `height` image after anticlockwise quarter turns of it.
Point rotate_point(Point point, int64_t width, int64_t height, int quarter_turns) {
  for (int i = 0; i < quarter_turns; ++i) {
    point = {point.y, static_cast<double>(width) - point.x};
    std::swap(width, height);
  }
  return point;
}

template <typename Region>
Point map_between(Point point, const Region& from, const Region& to) {
  const auto along = [](double position, double start, double size, double new_start,
                        double new_size) {
    return new_start + (position - start) * new_size / size;
  };
  return {along(point.x, from.x, from.width, to.x, to.width),
          along(point.y, from.y, from.height, to.y, to.height)};
}

/// The largest region with the proportions of `model` in the middle of `frame`, times `fraction`.
template <typename Region>
Region centred(const Region& model, const Region& frame, double fraction) {
  const double scale =
      fraction * std::min(static_cast<double>(frame.width) / static_cast<double>(model.width),
                          static_cast<double>(frame.height) / static_cast<double>(model.height));
  const auto scaled = [scale](int64_t side) {
    return std::max<int64_t>(std::llround(static_cast<double>(side) * scale), 1);
  };
  const int64_t width = scaled(model.width);
  const int64_t height = scaled(model.height);
  return {(frame.width - width) / 2, (frame.height - height) / 2, width, height};
}

/// Where an image lies once it is scaled to `edge` and centred on `frame`. The rounding is that of
/// transformers: the longer side and the offset of the crop go down.
template <typename Region>
Region scaled_and_centred(const Region& image, const Region& frame, int64_t edge, Fit fit) {
  const int64_t shorter = std::min(image.width, image.height);
  const int64_t width = fit == Fit::crop ? edge * image.width / shorter : edge;
  const int64_t height = fit == Fit::crop ? edge * image.height / shorter : edge;
  return {-((width - frame.width) >> 1), -((height - frame.height) >> 1), width, height};
}

void check_framing(const ResizeOptions& options) {
  const double fraction = options.crop_fraction.value_or(1);
  if (std::isnan(fraction) || fraction <= 0 || fraction > 1) {
    fail(ErrorCode::invalid_argument, "the crop fraction is {}, not above 0 and at most 1",
         fraction);
  }
  if (fraction != 1 && options.fit != Fit::crop) {
    fail(ErrorCode::invalid_argument, "a crop fraction needs the fit \"crop\"");
  }
  if (!options.shortest_edge) return;
  if (*options.shortest_edge < 1 || *options.shortest_edge > kMaxImageSide) {
    fail(ErrorCode::invalid_argument, "the shortest edge is {}, not from 1 to {}",
         *options.shortest_edge, kMaxImageSide);
  }
  if (fraction != 1 || options.fit == Fit::letterbox) {
    fail(ErrorCode::invalid_argument,
         "a shortest edge goes with neither a crop fraction nor a letterbox");
  }
}

}  // namespace

Mapping::Mapping(int64_t source_width, int64_t source_height, int64_t width, int64_t height,
                 const ResizeOptions& options)
    : source_width_(source_width),
      source_height_(source_height),
      width_(width),
      height_(height),
      quarter_turns_((options.quarter_turns % 4 + 4) % 4),
      taken_{0, 0, source_width, source_height},
      covered_{0, 0, width, height} {
  check_image_size(source_width, source_height);
  check_image_size(width, height);
  check_framing(options);
  const Fit fit = options.fit.value_or(Fit::stretch);
  if (quarter_turns_ % 2 == 1) std::swap(taken_.width, taken_.height);
  if (options.shortest_edge) {
    covered_ = scaled_and_centred(taken_, covered_, *options.shortest_edge, fit);
  } else if (fit == Fit::crop) {
    taken_ = centred(covered_, taken_, options.crop_fraction.value_or(1));
  } else if (fit == Fit::letterbox) {
    covered_ = centred(taken_, covered_, 1);
  }
}

Point Mapping::to_source(Point point) const noexcept {
  const bool sideways = quarter_turns_ % 2 == 1;
  return rotate_point(map_between(point, covered_, taken_),
                      sideways ? source_height_ : source_width_,
                      sideways ? source_width_ : source_height_, (4 - quarter_turns_) % 4);
}

Box Mapping::to_source(const Box& box) const noexcept {
  const Point a = to_source(Point{box.left, box.top});
  const Point b = to_source(Point{box.right, box.bottom});
  return {std::min(a.x, b.x), std::min(a.y, b.y), std::max(a.x, b.x), std::max(a.y, b.y)};
}

Point Mapping::from_source(Point point) const noexcept {
  return map_between(rotate_point(point, source_width_, source_height_, quarter_turns_), taken_,
                     covered_);
}

}  // namespace ferrule::processing

#include "data/outputs/mask.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/fail.h"
#include "tensor/convert.h"

namespace ferrule::processing {
namespace {

/// The first channel with the highest score. NaN counts as the lowest.
int32_t best_channel(const double* scores, int64_t channels, int64_t stride) {
  int64_t best = 0;
  for (int64_t c = 1; c < channels; ++c) {
    const double score = scores[c * stride];
    if (score > scores[best * stride] ||
        (std::isnan(scores[best * stride]) && !std::isnan(score))) {
      best = c;
    }
  }
  return static_cast<int32_t>(best);
}

void classes_of_one_channel(std::span<const double> values, std::span<int32_t> classes) {
  if (std::ranges::all_of(values, [](double value) { return value == std::floor(value); })) {
    convert_elements(DType::float64, values.data(), DType::int32, classes.data(), classes.size());
    return;
  }
  // Interpolation and quantization can take a probability a little outside its range.
  const bool are_logits =
      std::ranges::any_of(values, [](double value) { return value < -0.25 || value > 1.25; });
  const double even_odds = are_logits ? 0 : 0.5;
  std::ranges::transform(values, classes.begin(), [=](double value) { return value > even_odds; });
}

/// The class at a point of the model's input, which the map covers at a resolution of its own.
int32_t class_at(const Tensor& classes, const Mapping& mapping, Point point) {
  const auto rows = static_cast<double>(classes.shape()[0]);
  const auto columns = static_cast<double>(classes.shape()[1]);
  const double y = std::floor(point.y * rows / static_cast<double>(mapping.height()));
  const double x = std::floor(point.x * columns / static_cast<double>(mapping.width()));
  if (x < 0 || y < 0 || x >= columns || y >= rows) return 0;
  return classes.values<int32_t>()[static_cast<size_t>(y * columns + x)];
}

}  // namespace

std::optional<ImageShape> mask_shape(const TensorInfo& output, Layout layout) {
  const Shape& shape = output.shape;
  if (output.dtype == DType::complex64 || shape.element_count() == 0) return std::nullopt;
  if (shape.rank() == 2) return ImageShape{shape[0], shape[1], 1, false};
  if (shape.rank() != 3 && (shape.rank() != 4 || shape[0] != 1)) return std::nullopt;
  const int first = shape.rank() - 3;
  const int64_t a = shape[first];
  const int64_t b = shape[first + 1];
  const int64_t c = shape[first + 2];
  // [1, height, width] is one plane, whatever the layout.
  const bool looks_planar = a == 1 || (a != b && b == c) || 2 * a < std::min(b, c);
  const bool planes = layout == Layout::nchw || (a == 1 && first == 0) ||
                      (layout == Layout::detect && looks_planar);
  return planes ? ImageShape{b, c, a, true} : ImageShape{a, b, c, false};
}

Tensor class_map(const Tensor& output, Layout layout) {
  const std::optional<ImageShape> shape = mask_shape(output.info(), layout);
  if (!shape) {
    fail(ErrorCode::invalid_input, "{} is not a mask, such as [1, height, width, classes]",
         to_string(output.info()));
  }
  Tensor classes(DType::int32, {shape->height, shape->width});
  const std::span<int32_t> pixels = classes.mutable_values<int32_t>();
  const std::vector<double> scores = real_values(output);
  if (shape->channels == 1) {
    classes_of_one_channel(scores, pixels);
    return classes;
  }
  const int64_t pixel_step = shape->channels_first ? 1 : shape->channels;
  const int64_t channel_step = shape->channels_first ? std::ssize(pixels) : 1;
  for (int64_t i = 0; int32_t& pixel : pixels) {
    pixel = best_channel(scores.data() + pixel_step * i++, shape->channels, channel_step);
  }
  return classes;
}

Colour class_colour(int32_t index) {
  // Steps of the golden ratio round the colour wheel keep any few classes far apart in hue.
  const double turns = (static_cast<double>(index) - 1) * 0.6180339887498949;
  const double hue = 6 * (turns - std::floor(turns));
  const auto level = [](double part) {
    return static_cast<uint8_t>(std::lround(255 * std::clamp(part, 0.0, 1.0)));
  };
  return {level(std::abs(hue - 3) - 1), level(2 - std::abs(hue - 2)), level(2 - std::abs(hue - 4))};
}

Image draw_mask(const Image& source, const Tensor& classes, const Mapping& mapping) {
  if (classes.dtype() != DType::int32 || classes.shape().rank() != 2) {
    fail(ErrorCode::invalid_input,
         "the classes are {}, not the int32[height, width] of class_map()",
         to_string(classes.info()));
  }
  if (source.width() != mapping.source_width() || source.height() != mapping.source_height()) {
    fail(ErrorCode::invalid_input, "the image is {}x{}, and the mapping is for one of {}x{}",
         source.width(), source.height(), mapping.source_width(), mapping.source_height());
  }
  Image drawn(source.width(), source.height(), 3);
  const uint8_t* pixel = source.row(0);
  uint8_t* target = drawn.row(0);
  for (int64_t y = 0; y < source.height(); ++y) {
    for (int64_t x = 0; x < source.width(); ++x, pixel += source.channels()) {
      const Point centre{static_cast<double>(x) + 0.5, static_cast<double>(y) + 0.5};
      const int32_t index = class_at(classes, mapping, mapping.from_source(centre));
      const Colour colour = class_colour(index);
      for (size_t c = 0; c < 3; ++c) {
        const uint8_t level = pixel[source.channels() == 1 ? 0 : c];
        *target++ = index == 0 ? level : static_cast<uint8_t>((level + colour[c]) / 2);
      }
    }
  }
  return drawn;
}

}  // namespace ferrule::processing

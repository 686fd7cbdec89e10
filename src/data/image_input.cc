#include "data/image_input.h"

#include <cmath>
#include <cstdint>
#include <utility>

#include "base/fail.h"
#include "tensor/convert.h"

namespace ferrule {
namespace {

struct ImageLayout {
  int64_t height;
  int64_t width;
  int64_t channels;
  bool channels_first;
};

ImageLayout image_layout(const Shape& shape) {
  const auto is_channels = [](int64_t extent) { return extent == 1 || extent == 3; };
  if (shape.rank() == 3 || (shape.rank() == 4 && shape[0] == 1)) {
    const int first = shape.rank() - 3;
    const int64_t a = shape[first];
    const int64_t b = shape[first + 1];
    const int64_t c = shape[first + 2];
    if (is_channels(c)) return {a, b, c, false};
    if (is_channels(a)) return {b, c, a, true};
  }
  fail(ErrorCode::invalid_input,
       "that is not the shape of one image, such as [1, height, width, 3]; give a .npy array");
}

PixelRange full_range(DType dtype) {
  if (dtype == DType::uint8) return {0, 255};
  if (dtype == DType::int8) return {-128, 127};
  fail(ErrorCode::invalid_input,
       "the pixel range that the model was trained on is not known, and a wrong guess gives "
       "confident wrong answers. The usual choices are --range=0:1, --range=-1:1 and "
       "--range=0:255");
}

}  // namespace

Tensor image_to_input(Image image, const TensorInfo& input,
                      const std::optional<PixelRange>& range) {
  const ImageLayout layout = image_layout(input.shape);
  const auto [black, white] = range ? *range : full_range(input.dtype);
  if (layout.channels == 1) image = to_grey(image);
  image = resize(std::move(image), layout.width, layout.height);

  const bool quantizes = range && input.is_quantized();
  const bool rounds = !quantizes && !is_float(input.dtype);
  const int64_t area = layout.height * layout.width;
  Tensor values(DType::float64, input.shape);
  double* target = values.mutable_values<double>().data();
  const uint8_t* source = image.row(0);
  for (int64_t pixel = 0; pixel < area; ++pixel) {
    for (int64_t c = 0; c < layout.channels; ++c) {
      const double value = black + (white - black) * *source++ / 255;
      target[layout.channels_first ? c * area + pixel : pixel * layout.channels + c] =
          rounds ? std::round(value) : value;
    }
  }
  if (quantizes) return quantize(values, input.dtype, input.quantization);
  return Tensor::from_bytes(input, convert(values, input.dtype).bytes());
}

}  // namespace ferrule

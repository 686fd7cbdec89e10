#include "data/image_input.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "data/values.h"
#include "tensor/convert.h"

namespace ferrule::processing {
namespace {

constexpr int64_t kLevels = 256;

double lowest_value(const TensorInfo& input) { return input.dtype == DType::int8 ? -128 : 0; }

/// What the input stores for each level of each channel, as [channels, kLevels].
Tensor level_table(const TensorInfo& input, int64_t channels,
                   const std::optional<Normalization>& given) {
  if (!given && !is_8_bit(input)) {
    fail(ErrorCode::invalid_input,
         "the pixel range that the model was trained on is not known, and a wrong guess gives "
         "confident wrong answers. Give a normalisation: the usual ranges are 0 to 1, -1 to 1 and "
         "0 to 255");
  }
  const Normalization normalization = given.value_or(Normalization{{-lowest_value(input)}, {1}});
  check_normalization(normalization, channels);
  const bool quantizes = given && input.is_quantized();
  const bool rounds = !quantizes && !is_float(input.dtype) && input.dtype != DType::complex64;
  const Tensor table = Tensor::generate<double>({channels, kLevels}, [&](const Index& at) {
    const double value =
        normalized(static_cast<double>(at[1]), normalization, static_cast<size_t>(at[0]));
    return rounds ? std::round(value) : value;
  });
  return quantizes ? ferrule::quantize(table, input.dtype, input.quantization)
                   : convert(table, input.dtype);
}

template <size_t kSize>
void look_up(const Image& image, const ImageShape& shape, bool bgr, const Tensor& table,
             Tensor& result) {
  const int64_t area = shape.height * shape.width;
  const int64_t source_step = image.channels();
  const int64_t target_step = shape.channels_first ? 1 : shape.channels;
  for (int64_t c = 0; c < shape.channels; ++c) {
    const uint8_t* source = image.row(0) + (bgr ? 2 - c : c) % image.channels();
    const std::byte* levels = table.bytes().data() + c * kLevels * kSize;
    std::byte* target =
        result.mutable_bytes().data() + (shape.channels_first ? area : 1) * c * kSize;
    for (int64_t i = 0; i < area; ++i) {
      std::memcpy(target + i * target_step * kSize, levels + source[i * source_step] * kSize,
                  kSize);
    }
  }
}

Tensor to_tensor(const Image& image, const TensorInfo& input, const ImageShape& shape,
                 const ImageOptions& options) {
  const Tensor table = level_table(input, shape.channels, options.normalization);
  Tensor result(input);
  visit_dtype(input.dtype, [&](auto element) {
    look_up<sizeof(element)>(image, shape, options.bgr, table, result);
  });
  return result;
}

/// Whether normalising and quantizing give each pixel back, to within a step. That is how the
/// metadata of a quantized model says "takes the pixels": applying both would only merge levels.
bool restores_pixels(const Normalization& normalization, const TensorInfo& input) {
  if (input.quantization.is_per_channel()) return false;
  for (size_t c = 0; c < std::max(normalization.mean.size(), normalization.stddev.size()); ++c) {
    for (const double level : {0.0, 255.0}) {
      const double stored = normalized(level, normalization, c) / input.quantization.scale() +
                            input.quantization.zero_point();
      if (std::abs(stored - lowest_value(input) - level) > 1.01) return false;
    }
  }
  return true;
}

}  // namespace

ImageShape image_shape(const Shape& shape, Layout layout) {
  const auto is_channels = [](int64_t dimension) { return dimension == 1 || dimension == 3; };
  if (shape.rank() == 3 || (shape.rank() == 4 && shape[0] == 1)) {
    const int first = shape.rank() - 3;
    const int64_t a = shape[first];
    const int64_t b = shape[first + 1];
    const int64_t c = shape[first + 2];
    if (layout != Layout::nchw && is_channels(c)) return {a, b, c, false};
    if (layout != Layout::nhwc && is_channels(a)) return {b, c, a, true};
  }
  fail(ErrorCode::invalid_input, "{} is not the shape of one image, such as {}; give an array",
       to_string(shape),
       layout == Layout::nchw ? "[1, 3, height, width]" : "[1, height, width, 3]");
}

void check_size_is_chosen(const TensorSpec& input, Layout layout) {
  const ImageShape shape = image_shape(input.info.shape, layout);
  const Index& signature = input.shape_signature;
  if (signature.rank() != input.info.shape.rank()) return;
  const int rows = signature.rank() - (shape.channels_first ? 2 : 3);
  if ((signature[rows] < 0 && shape.height == 1) || (signature[rows + 1] < 0 && shape.width == 1)) {
    fail(ErrorCode::invalid_input,
         "the model leaves the size of its image free: choose one with --shape, or with the "
         "compile option `shapes`");
  }
}

ImageOptions with_metadata(ImageOptions options, const Metadata& metadata,
                           const TensorSpec& input) {
  const TensorInfo& info = input.info;
  // A model that takes plain bytes normalises them itself.
  if (options.normalization || (is_8_bit(info) && !info.is_quantized())) return options;
  std::optional<Normalization> own = metadata.normalization(input);
  if (own && !(is_8_bit(info) && restores_pixels(*own, info)))
    options.normalization = std::move(own);
  return options;
}

PreparedImage prepare_image(const Image& image, const TensorInfo& input,
                            const ImageOptions& options) {
  const ImageShape shape = image_shape(input.shape, options.layout);
  const Mapping mapping(image.width(), image.height(), shape.width, shape.height, options.resize);
  const Image resized = shape.channels < image.channels()
                            ? resize(to_grey(image), shape.width, shape.height, options.resize)
                            : resize(image, shape.width, shape.height, options.resize);
  if (options.normalization && input.quantization.is_per_channel()) {
    const Tensor real = to_tensor(resized, {DType::float32, input.shape}, shape, options);
    return {ferrule::quantize(real, input.dtype, input.quantization), mapping};
  }
  return {to_tensor(resized, input, shape, options), mapping};
}

PreparedImage prepare_image(const Image& image, const Program& program, const ImageOptions& options,
                            int input) {
  const TensorSpec& spec = port_at(program.inputs(), input, "input");
  check_size_is_chosen(spec, options.layout);
  return prepare_image(image, spec.info, with_metadata(options, Metadata(program), spec));
}

}  // namespace ferrule::processing

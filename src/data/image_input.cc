#include "data/image_input.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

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
  const Normalization normalization = given.value_or(Normalization{{-lowest_value(input)}, {1}});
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

/// Means and deviations are published both for pixels of 0 to 1 and for 0 to 255, and the wrong
/// unit gives confident wrong answers.
void check_units(const Normalization& given) {
  const auto is_small = [](double number) { return number != 0 && std::abs(number) < 1; };
  if (!given.range && (std::ranges::any_of(given.stddev, is_small) ||
                       (std::ranges::all_of(given.mean, is_small) && given.stddev[0] == 1))) {
    fail(ErrorCode::invalid_argument,
         "a mean or a deviation under 1 is meant for pixels from 0 to 1, and these run from 0 to "
         "255. Add --range=0:1, or give the Normalization that range");
  }
  const auto [black, white] = given.range.value_or(PixelRange{});
  const double reach = std::max(std::abs(black), std::abs(white));
  if (reach <= 1 && std::ranges::max(given.mean) > 1) {
    fail(ErrorCode::invalid_argument,
         "a mean of {} is meant for pixels from 0 to 255, not {} to {}; leave out the range",
         std::ranges::max(given.mean), black, white);
  }
}

/// Refuses a range of which an integer input would clip much, or keep only a few levels.
void check_fits_integers(const Normalization& given, const TensorInfo& input, int64_t channels) {
  if (is_float(input.dtype) || input.dtype == DType::complex64 || input.dtype == DType::boolean ||
      input.quantization.is_per_channel()) {
    return;
  }
  constexpr int64_t kFewestLevels = 8;
  const std::vector<double> kept = stored_values(level_table(input, channels, given));
  for (int64_t c = 0; c < channels; ++c) {
    const std::span<const double> levels = std::span(kept).subspan(c * kLevels, kLevels);
    const int64_t at_ends =
        std::ranges::count(levels, levels.front()) + std::ranges::count(levels, levels.back());
    const double steps = std::abs(levels.back() - levels.front());
    if (at_ends * 5 > kLevels * 2 || steps < kFewestLevels) {
      fail(ErrorCode::invalid_argument,
           "the input cannot hold pixels from {:.3g} to {:.3g}: most levels would be merged. Give "
           "the range that the model was trained on{}",
           normalized(0, given, c), normalized(255, given, c), is_8_bit(input) ? ", or none" : "");
    }
  }
}

void check_given_normalization(const Normalization& given, const TensorInfo& input,
                               int64_t channels) {
  check_normalization(given, channels);
  check_units(given);
  check_fits_integers(given, input, channels);
}

[[noreturn]] void refuse_unknown_range() {
  fail(
      ErrorCode::invalid_input,
      "the pixel range that the model was trained on is not known, and a wrong guess gives "
      "confident wrong answers. The usual choices are --range=0:1, --range=-1:1, --range=0:255 and "
      "ImageNet's --range=0:1 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225. In a program, give "
      "a Normalization");
}

/// A caller who gives the normalisation can use a model whose metadata cannot be.
ImageRecipe read_recipe(const Metadata& metadata, const TensorSpec& input, bool is_needed) {
  try {
    return metadata.image(input);
  } catch (const Error& error) {
    if (!is_needed) return {};
    fail(error.code(), "{}. Give the pixel range with --range=LO:HI, or as a Normalization",
         error.what());
  }
}

/// The height and the width of an image that keeps its proportions, rounded as transformers does.
std::pair<int64_t, int64_t> proportional_size(const ImageRecipe& recipe, int64_t width,
                                              int64_t height) {
  const auto shorter = static_cast<double>(std::min(width, height));
  const auto longer = static_cast<double>(std::max(width, height));
  const double edge = std::min(static_cast<double>(recipe.shortest_edge),
                               static_cast<double>(recipe.longest_edge) * shorter / longer);
  const int64_t new_shorter = std::max<int64_t>(std::llround(edge), 1);
  const auto new_longer = static_cast<int64_t>(edge * longer / shorter);
  return width <= height ? std::pair(new_longer, new_shorter) : std::pair(new_shorter, new_longer);
}

/// The caller's choice of a fit or a crop replaces all of the model's.
ResizeOptions with_recipe(ResizeOptions given, const ImageRecipe& recipe, const ImageShape& shape) {
  const ResizeOptions& own = recipe.resize;
  if (!given.interpolation) given.interpolation = own.interpolation;
  if (!given.fill) given.fill = own.fill;
  if (own.shortest_edge && given.fit.value_or(*own.fit) == own.fit && !given.crop_fraction &&
      !given.shortest_edge) {
    // An input of another size than the recipe's shows the same part of the image.
    given.shortest_edge = std::max<int64_t>(*own.shortest_edge * shape.height / recipe.height,
                                            *own.shortest_edge * shape.width / recipe.width);
  }
  if (!given.fit) given.fit = own.fit;
  return given;
}

/// For options that have been checked.
PreparedImage fill_input(const Image& image, const TensorInfo& input, const ImageOptions& options) {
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

ImageInput::ImageInput(const TensorSpec& input, const ImageOptions& options,
                       const Metadata& metadata)
    : input_(input), options_(options) {
  const TensorInfo& info = input.info;
  // A model that takes plain bytes normalises them itself.
  const bool takes_bytes = is_8_bit(info) && !info.is_quantized();
  recipe_ = read_recipe(metadata, input, !options.normalization && !takes_bytes);
  const ImageShape shape = image_shape(shape_for(1, 1), options.layout);
  options_.resize = with_recipe(options.resize, recipe_, shape);
  options_.bgr |= recipe_.bgr;
  if (options.normalization) {
    check_given_normalization(*options.normalization, info, shape.channels);
  } else if (const auto& own = recipe_.normalization;
             own && !takes_bytes && !(is_8_bit(info) && restores_pixels(*own, info))) {
    check_normalization(*own, shape.channels);
    options_.normalization = own;
  } else if (!is_8_bit(info)) {
    refuse_unknown_range();
  }
}

Shape ImageInput::shape_for(const Image& image) const {
  const bool sideways = options_.resize.quarter_turns % 2 != 0;
  return sideways ? shape_for(image.height(), image.width())
                  : shape_for(image.width(), image.height());
}

Shape ImageInput::shape_for(int64_t width, int64_t height) const {
  const Shape& shape = input_.info.shape;
  if (shape.rank() != 3 && shape.rank() != 4) return shape;
  const int last = shape.rank() - 1;
  const bool may_end_in_channels =
      shape[last] == 3 || (shape[last] == 1 && !is_unchosen(input_, last));
  const bool planes =
      options_.layout == Layout::detect ? !may_end_in_channels : options_.layout == Layout::nchw;
  const int rows = planes ? last - 1 : last - 2;
  const auto [own_height, own_width] = recipe_.shortest_edge > 0
                                           ? proportional_size(recipe_, width, height)
                                           : std::pair(recipe_.height, recipe_.width);
  Index dimensions = shape.extents();
  for (const auto& [axis, dimension] : {std::pair(rows, own_height), std::pair(rows + 1, own_width),
                                        std::pair(planes ? last - 2 : last, recipe_.channels)}) {
    if (!is_unchosen(input_, axis)) continue;
    if (dimension == 0) {
      fail(ErrorCode::invalid_input,
           "the model leaves the size of its image free: choose one with --shape, or with the "
           "compile option `shapes`");
    }
    if (own_height > 0) dimensions[axis] = dimension;
  }
  return Shape(dimensions);
}

PreparedImage ImageInput::prepare(const Image& image) const {
  return fill_input(image, {input_.info.dtype, shape_for(image), input_.info.quantization},
                    options_);
}

PreparedImage prepare_image(const Image& image, const TensorInfo& input,
                            const ImageOptions& options) {
  return ImageInput({.info = input}, options, {}).prepare(image);
}

PreparedImage prepare_image(const Image& image, const Program& program, const ImageOptions& options,
                            int input) {
  return ImageInput(port_at(program.inputs(), input, "input"), options, Metadata(program))
      .prepare(image);
}

}  // namespace ferrule::processing

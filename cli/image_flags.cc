#include "image_flags.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

namespace ferrule::cli {
namespace {

using processing::Fit;
using processing::ImageOptions;
using processing::Interpolation;
using processing::Layout;
using processing::Normalization;

processing::PixelRange parse_range(std::string_view text) {
  const std::vector<std::string_view> ends = split(text, ':');
  const auto low = parse_number<double>(ends.front());
  const auto high = parse_number<double>(ends.back());
  if (ends.size() != 2 || !low || !high || !std::isfinite(*high - *low) || *low == *high) {
    fail(ErrorCode::invalid_argument, "{} is not LO:HI, two different numbers such as -1:1",
         quote(text));
  }
  return {*low, *high};
}

std::vector<double> parse_per_channel(std::string_view text) {
  std::vector<double> numbers;
  const std::vector<std::string_view> pieces = split(text, ',');
  for (const std::string_view piece : pieces) {
    const auto number = parse_number<double>(piece);
    if (!number || !std::isfinite(*number) || (pieces.size() != 1 && pieces.size() != 3)) {
      fail(ErrorCode::invalid_argument, "{} is not one number or three, such as 0.485,0.456,0.406",
           quote(text));
    }
    numbers.push_back(*number);
  }
  return numbers;
}

processing::Colour parse_colour(std::string_view text) {
  if (text == "white") return processing::kWhite;
  if (text == "black") return {0, 0, 0};
  if (text.size() == 7 && text.starts_with('#')) {
    uint32_t rgb = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + 1, end, rgb, 16).ptr == end) {
      return {static_cast<uint8_t>(rgb >> 16), static_cast<uint8_t>(rgb >> 8),
              static_cast<uint8_t>(rgb)};
    }
  }
  const std::vector<std::string_view> levels = split(text, ',');
  processing::Colour colour{};
  for (size_t c = 0; c < colour.size(); ++c) {
    const auto level = parse_number<uint8_t>(levels[c % levels.size()]);
    if (!level || (levels.size() != 1 && levels.size() != 3)) {
      fail(ErrorCode::invalid_argument,
           "{} is not white, black, a level up to 255, R,G,B or #RRGGBB", quote(text));
    }
    colour[c] = *level;
  }
  return colour;
}

/// `choices` is "a|b|c", and `values` what each of them stores.
template <typename T, typename Target>
Option choice_option(std::string name, const char* choices, std::initializer_list<T> values,
                     Target& target, std::string help) {
  return {std::move(name), choices, std::move(help),
          [choices, values = std::vector(values), &target](const std::string& text) {
            const std::vector<std::string_view> words = split(choices, '|');
            const auto chosen = std::ranges::find(words, text);
            if (chosen == words.end()) {
              fail(ErrorCode::invalid_argument, "{} is not one of {}", quote(text), choices);
            }
            target = values[static_cast<size_t>(chosen - words.begin())];
          }};
}

void add_normalization_flags(ImageOptions& image, std::vector<Option>& options) {
  const auto edit = [&image]() -> Normalization& {
    return image.normalization ? *image.normalization : image.normalization.emplace();
  };
  options.insert(
      options.end(),
      {{"--range", "LO:HI", "The values of black and white (default: from the model's metadata)",
        [edit](const std::string& text) { edit().range = parse_range(text); }},
       {"--mean", "M|R,G,B", "Then subtract this; without --range, pixels run from 0 to 255",
        [edit](const std::string& text) { edit().mean = parse_per_channel(text); }},
       {"--std", "S|R,G,B", "And then divide by this",
        [edit](const std::string& text) { edit().stddev = parse_per_channel(text); }}});
}

}  // namespace

void add_image_flags(ImageOptions& image, processing::Colour& background,
                     std::vector<Option>& options) {
  add_normalization_flags(image, options);
  processing::ResizeOptions& resize = image.resize;
  options.insert(
      options.end(),
      {choice_option("--fit", "stretch|crop|letterbox", {Fit::stretch, Fit::crop, Fit::letterbox},
                     resize.fit, "How an image of other proportions fills the input"),
       number_option("--crop-fraction", "F", resize.crop_fraction,
                     "With --fit crop, keep this part of each side", 0.01, 1.0),
       {"--fill", "LEVEL", "The grey of a letterbox's bars, 0 to 255",
        [&resize](const std::string& text) {
          resize.fill = static_cast<uint8_t>(number_in(text, 0, 255));
        }},
       choice_option("--resize", "bilinear|bicubic|nearest",
                     {Interpolation::bilinear, Interpolation::bicubic, Interpolation::nearest},
                     resize.interpolation, "How pixels are resampled"),
       choice_option("--rotate", "0|90|180|270", {0, 1, 2, 3}, resize.quarter_turns,
                     "Turn images anticlockwise by these degrees"),
       {"--background", "COLOUR", "Lay transparent images over white (default), black or R,G,B",
        [&background](const std::string& text) { background = parse_colour(text); }},
       flag_option("--bgr", image.bgr, "The model takes blue, green, red"),
       choice_option("--layout", "nhwc|nchw", {Layout::nhwc, Layout::nchw}, image.layout,
                     "Channels last or first (default: from the shape)")});
}

}  // namespace ferrule::cli

#include "image_flags.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

namespace ferrule::cli {
namespace {

using processing::Fit;
using processing::ImageOptions;
using processing::Interpolation;
using processing::Layout;
using processing::Normalization;

Normalization parse_range(std::string_view text) {
  const std::vector<std::string_view> ends = split(text, ':');
  const auto low = parse_number<double>(ends.front());
  const auto high = parse_number<double>(ends.back());
  if (ends.size() != 2 || !low || !high || !std::isfinite(*high - *low) || *low == *high) {
    fail(ErrorCode::invalid_argument, "{} is not LO:HI, two different numbers such as -1:1",
         quote(text));
  }
  return Normalization::to_range(*low, *high);
}

std::vector<double> parse_per_channel(std::string_view text) {
  std::vector<double> numbers;
  const std::vector<std::string_view> pieces = split(text, ',');
  for (const std::string_view piece : pieces) {
    const auto number = parse_number<double>(piece);
    if (!number || !std::isfinite(*number) || (pieces.size() != 1 && pieces.size() != 3)) {
      fail(ErrorCode::invalid_argument, "{} is not one number or three, such as 123.7,116.3,103.5",
           quote(text));
    }
    numbers.push_back(*number);
  }
  return numbers;
}

/// `choices` is "a|b|c", and `values` what each of them stores.
template <typename T>
Option choice_option(std::string name, const char* choices, std::vector<T> values, T& target,
                     std::string help) {
  return {std::move(name), choices, std::move(help),
          [choices, values = std::move(values), &target](const std::string& text) {
            const std::vector<std::string_view> words = split(choices, '|');
            const auto chosen = std::ranges::find(words, text);
            if (chosen == words.end()) {
              fail(ErrorCode::invalid_argument, "{} is not one of {}", quote(text), choices);
            }
            target = values[static_cast<size_t>(chosen - words.begin())];
          }};
}

void add_normalization_flags(ImageOptions& image, std::vector<Option>& options) {
  const auto by_range = std::make_shared<bool>(false);
  const auto edit = [&image, by_range](bool is_range) -> Normalization& {
    if (image.normalization && *by_range != is_range) {
      fail(ErrorCode::invalid_argument, "give either --range, or --mean and --std");
    }
    *by_range = is_range;
    return image.normalization ? *image.normalization : image.normalization.emplace();
  };
  options.insert(
      options.end(),
      {{"--range", "LO:HI", "The values of black and white (default: from the model's metadata)",
        [edit](const std::string& text) { edit(true) = parse_range(text); }},
       {"--mean", "M|R,G,B", "In place of --range: subtract this from pixels of 0 to 255",
        [edit](const std::string& text) { edit(false).mean = parse_per_channel(text); }},
       {"--std", "S|R,G,B", "And then divide by this",
        [edit](const std::string& text) { edit(false).stddev = parse_per_channel(text); }}});
}

}  // namespace

void add_image_flags(ImageOptions& image, std::vector<Option>& options) {
  add_normalization_flags(image, options);
  processing::ResizeOptions& resize = image.resize;
  options.insert(
      options.end(),
      {choice_option("--fit", "stretch|crop|letterbox", {Fit::stretch, Fit::crop, Fit::letterbox},
                     resize.fit, "How an image of other proportions fills the input"),
       number_option("--crop-fraction", "F", resize.crop_fraction,
                     "With --fit crop, keep this part of each side (default: 1)", 0.01, 1.0),
       {"--fill", "LEVEL", "The grey of a letterbox's bars, 0 to 255 (default: 0)",
        [&resize](const std::string& text) {
          resize.fill = static_cast<uint8_t>(number_in(text, 0, 255));
        }},
       choice_option("--resize", "bilinear|nearest",
                     {Interpolation::bilinear, Interpolation::nearest}, resize.interpolation,
                     "How pixels are resampled"),
       choice_option("--rotate", "0|90|180|270", {0, 1, 2, 3}, resize.quarter_turns,
                     "Turn images anticlockwise by these degrees"),
       flag_option("--bgr", image.bgr, "The model takes blue, green, red"),
       choice_option("--layout", "nhwc|nchw", {Layout::nhwc, Layout::nchw}, image.layout,
                     "Channels last or first (default: from the shape)")});
}

}  // namespace ferrule::cli

#include "run/mask_output.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "data/outputs/mask.h"
#include "text.h"

namespace ferrule::cli {
namespace {

using processing::ImageShape;
using processing::Layout;

/// A list of scores or of boxes has a mask's rank too, but not the proportions of the input.
bool covers(const ImageShape& mask, const ImageShape& image) {
  const double stretch = static_cast<double>(mask.width * image.height) /
                         static_cast<double>(mask.height * image.width);
  return mask.width > 1 && mask.height > 1 && stretch > 0.8 && stretch < 1.25;
}

struct Mask {
  int output;
  Layout layout;
  int64_t channels;
};

Mask find_mask(const Program& program, const Execution& execution, const ImageShape& image) {
  std::vector<std::string> shapes;
  const Layout own = image.channels_first ? Layout::nchw : Layout::nhwc;
  const Layout other = image.channels_first ? Layout::nhwc : Layout::nchw;
  for (int i = 0; i < std::ssize(program.outputs()); ++i) {
    const TensorInfo& info = execution.peek_output(i).info();
    for (const Layout layout : {own, other}) {
      const auto shape = processing::mask_shape(info, layout);
      if (shape && covers(*shape, image)) return {i, layout, shape->channels};
    }
    shapes.push_back(to_string(info.shape));
  }
  fail(ErrorCode::invalid_argument,
       "--mask needs an output that covers the image, such as [1, height, width, classes], not {}",
       join(shapes));
}

}  // namespace

MaskOutput::MaskOutput(const Program& program, const Execution& execution, const Photo& photo,
                       LabelSource& labels) {
  const Mask mask = find_mask(program, execution, photo.input);
  const Tensor classes = processing::class_map(execution.peek_output(mask.output), mask.layout);
  drawn_ = draw_mask(photo.image, classes, photo.mapping);
  const TensorSpec& output = program.outputs()[static_cast<size_t>(mask.output)];
  list_classes(classes, mask.channels > 1
                            ? labels.for_classes(output, static_cast<size_t>(mask.channels)).names
                            : labels.names_of_values(output));
}

void MaskOutput::list_classes(const Tensor& classes, std::span<const std::string> names) {
  std::map<int32_t, double> pixels;
  for (const int32_t index : classes.values<int32_t>()) ++pixels[index];
  for (const auto& [index, count] : pixels) {
    entries_.push_back({index, index >= 0 && index < std::ssize(names) ? names[index] : "",
                        index == 0 ? "" : format_colour(processing::class_colour(index)),
                        count / static_cast<double>(classes.element_count())});
  }
  std::ranges::stable_sort(entries_, std::greater(), &Entry::share);
}

void MaskOutput::save(const std::string& path) const { write_png(path, drawn_); }

void MaskOutput::print(const std::string& path) const {
  fmt::print("mask: {}\n", printable(path));
  std::vector<std::vector<std::string>> rows;
  rows.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    rows.push_back({fmt::format("{:.1f}%", 100 * entry.share), entry.colour,
                    fmt::format("{}{}(class {})", printable(entry.label),
                                entry.label.empty() ? "" : " ", entry.index)});
  }
  print_table("><<", rows);
}

Json MaskOutput::to_json(const std::string& path) const {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json::Array classes;
  for (const Entry& entry : entries_) {
    classes.emplace_back(Json::Object{{"index", entry.index},
                                      {"label", or_null(entry.label)},
                                      {"color", or_null(entry.colour)},
                                      {"share", entry.share}});
  }
  return Json::Object{{"file", path}, {"classes", classes}};
}

}  // namespace ferrule::cli

#include "data/outputs/boxes.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/fail.h"
#include "data/metadata.h"
#include "data/outputs/classes.h"
#include "data/outputs/mask.h"
#include "data/unicode.h"
#include "ferrule/execution.h"
#include "tensor/convert.h"

namespace ferrule::processing {
namespace {

/// As in Ultralytics. It also bounds the work of suppression.
constexpr size_t kMaxKeptBoxes = 300;

size_t class_of(double value) {
  if (value < 0 || value >= kMaxLabels) {
    fail(ErrorCode::invalid_input, "the model gives a box the class {}", value);
  }
  return static_cast<size_t>(value);
}

std::vector<Detection> ssd_boxes(std::span<const Tensor> outputs, const BoxLayout& layout,
                                 double threshold) {
  const std::vector<double> edges = real_values(outputs[layout.boxes]);
  const std::vector<double> indices = real_values(outputs[layout.indices]);
  const std::vector<double> scores = real_values(outputs[layout.scores]);
  const double count = real_values(outputs[layout.count])[0];
  std::vector<Detection> found;
  for (size_t i = 0; i < scores.size() && static_cast<double>(i) < count; ++i) {
    const double* box = &edges[4 * i];
    if (scores[i] >= threshold) {
      found.push_back({{box[1], box[0], box[3], box[2]}, class_of(indices[i]), scores[i]});
    }
  }
  return found;
}

/// The values of a YOLO output, by box and by position in the box.
class YoloRows {
 public:
  YoloRows(const Tensor& output, const BoxLayout& layout)
      : values_(real_values(output)),
        layout_(layout),
        by_column_(layout.kind == BoxLayout::Kind::yolo_v8),
        count_(static_cast<size_t>(output.shape()[by_column_ ? 2 : 1])),
        width_(static_cast<size_t>(output.shape()[by_column_ ? 1 : 2])) {}

  /// Exports for LiteRT give fractions of the input. Those for ONNX give pixels, and have boxes all
  /// over it.
  bool has_fractions() const {
    for (size_t box = 0; box < count_; ++box) {
      if (std::max({at(box, 0), at(box, 1), at(box, 2), at(box, 3)}) > 2) return false;
    }
    return true;
  }

  std::vector<Detection> above(double threshold) const {
    std::vector<Detection> found;
    for (size_t box = 0; box < count_; ++box) {
      Detection detection = read(box);
      if (detection.score >= threshold) found.push_back(std::move(detection));
    }
    return found;
  }

 private:
  double at(size_t box, size_t position) const {
    return values_[by_column_ ? position * count_ + box : box * width_ + position];
  }

  Detection read(size_t box) const {
    const double x = at(box, 0);
    const double y = at(box, 1);
    if (layout_.kind == BoxLayout::Kind::yolo_end_to_end) {
      return {{x, y, at(box, 2), at(box, 3)}, class_of(at(box, 5)), at(box, 4)};
    }
    const size_t first = by_column_ ? 4 : 5;
    size_t best = 0;
    for (size_t c = 1; c < layout_.classes; ++c) {
      if (at(box, first + c) > at(box, first + best)) best = c;
    }
    const double across = at(box, 2) / 2;
    const double down = at(box, 3) / 2;
    return {{x - across, y - down, x + across, y + down},
            best,
            at(box, first + best) * (by_column_ ? 1 : at(box, 4))};
  }

  std::vector<double> values_;
  BoxLayout layout_;
  bool by_column_;
  size_t count_;
  size_t width_;
};

double area_of(const Box& box) {
  return std::max(box.right - box.left, 0.0) * std::max(box.bottom - box.top, 0.0);
}

Box intersection_of(const Box& a, const Box& b) {
  return {std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right),
          std::min(a.bottom, b.bottom)};
}

/// Non-maximum suppression within each class, of boxes that are in order of their scores.
std::vector<Detection> without_overlaps(std::span<const Detection> candidates,
                                        double most_overlap) {
  std::vector<Detection> kept;
  for (const Detection& next : candidates) {
    const auto hides_it = [&](const Detection& better) {
      const double shared = area_of(intersection_of(better.box, next.box));
      return better.index == next.index &&
             shared > most_overlap * (area_of(better.box) + area_of(next.box) - shared);
    };
    if (std::ranges::none_of(kept, hides_it)) kept.push_back(next);
    if (kept.size() == kMaxKeptBoxes) break;
  }
  return kept;
}

/// Drops the boxes that have no part in the photo, such as those on a letterbox's bars.
void move_to_source(std::vector<Detection>& detections, const Mapping& mapping,
                    bool are_fractions) {
  const double width = are_fractions ? static_cast<double>(mapping.width()) : 1;
  const double height = are_fractions ? static_cast<double>(mapping.height()) : 1;
  const Box photo{0, 0, static_cast<double>(mapping.source_width()),
                  static_cast<double>(mapping.source_height())};
  for (Detection& detection : detections) {
    const auto [left, top, right, bottom] = detection.box;
    detection.box = intersection_of(
        mapping.to_source(Box{left * width, top * height, right * width, bottom * height}), photo);
  }
  std::erase_if(detections, [](const Detection& detection) {
    const double area = area_of(detection.box);
    return area == 0 || std::isnan(area);
  });
}

/// A label map often starts with a background class that the detector does not number.
std::vector<std::string> checked_labels(Labels labels, size_t classes) {
  if (classes == 0) return std::move(labels.names);
  const std::string first = fold_name(labels.names.front());
  if (labels.names.size() == classes + 1 &&
      (first.empty() || first == "background" || first == "unlabeled")) {
    labels.names.front().clear();
  }
  if (!labels.fit_to(classes)) {
    fail(ErrorCode::invalid_input,
         "there are {} labels, and the detector has {} classes; give one for each",
         labels.names.size(), classes);
  }
  return std::move(labels.names);
}

void name_classes(std::span<Detection> detections, std::span<const std::string> names,
                  bool are_given) {
  for (Detection& detection : detections) {
    if (detection.index < names.size()) {
      detection.label = names[detection.index];
    } else if (are_given) {
      fail(ErrorCode::invalid_input, "there are {} labels, and the detector finds the class {}",
           names.size(), detection.index);
    }
  }
}

void fill_rectangle(Image& image, const Box& box, Colour colour) {
  const auto pixel = [](double position, int64_t size) {
    return std::llround(std::fmin(std::fmax(position, 0), static_cast<double>(size)));
  };
  for (int64_t y = pixel(box.top, image.height()); y < pixel(box.bottom, image.height()); ++y) {
    for (int64_t x = pixel(box.left, image.width()); x < pixel(box.right, image.width()); ++x) {
      std::ranges::copy(colour, image.row(y) + 3 * x);
    }
  }
}

}  // namespace

std::vector<Detection> decode_boxes(std::span<const Tensor> outputs, const BoxLayout& layout,
                                    const Mapping& mapping, const DetectionOptions& options,
                                    std::span<const std::string> own_labels) {
  for (const double share : {options.threshold.value_or(0), options.overlap}) {
    if (std::isnan(share) || share < 0 || share > 1) {
      fail(ErrorCode::invalid_argument, "a threshold or an overlap is from 0 to 1, not {}", share);
    }
  }
  std::vector<Detection> found;
  bool are_fractions = true;
  if (layout.kind == BoxLayout::Kind::ssd) {
    found = ssd_boxes(outputs, layout, options.threshold.value_or(0.5));
  } else {
    const YoloRows rows(outputs[layout.boxes], layout);
    found = rows.above(options.threshold.value_or(0.25));
    are_fractions = rows.has_fractions();
  }
  std::ranges::stable_sort(found, std::greater(), &Detection::score);
  if (layout.kind == BoxLayout::Kind::yolo_v8 || layout.kind == BoxLayout::Kind::yolo_v5) {
    found = without_overlaps(found, options.overlap);
  }
  move_to_source(found, mapping, are_fractions);
  if (options.labels.empty()) {
    name_classes(found, own_labels, false);
  } else {
    name_classes(found, checked_labels({options.labels}, layout.classes), true);
  }
  return found;
}

std::vector<Detection> find_boxes(const Program& program, std::span<const Tensor> outputs,
                                  const Mapping& mapping, const DetectionOptions& options) {
  if (outputs.size() != program.outputs().size()) {
    fail(ErrorCode::invalid_argument, "find_boxes() needs all {} outputs of the model, not {}",
         program.outputs().size(), outputs.size());
  }
  const auto layout = find_box_layout(program, outputs, mapping, options.labels.size(), true);
  if (!layout) refuse_box_layout(outputs);
  std::vector<std::string> own_labels;
  if (options.labels.empty())
    own_labels = output_labels(program, static_cast<int>(layout->indices));
  return decode_boxes(outputs, *layout, mapping, options, own_labels);
}

std::vector<Detection> detect(const Program& program, const Image& image,
                              const ImageOptions& options, const DetectionOptions& detection) {
  require_one_input(program, "detect");
  const PreparedImage input = prepare_image(image, program, options);
  Execution execution(program);
  execution.set_input(0, input.tensor);
  execution.run();
  std::vector<Tensor> outputs(program.outputs().size());
  for (int i = 0; Tensor & output : outputs) output = execution.output(i++);
  return find_boxes(program, outputs, input.mapping, detection);
}

// A mask leaves class 0 without a colour, and a box cannot.
Colour box_colour(size_t index) {
  return class_colour(static_cast<int32_t>(index % kMaxLabels) + 1);
}

Image draw_boxes(const Image& source, std::span<const Detection> detections) {
  Image drawn(source.width(), source.height(), 3);
  const std::span<const uint8_t> levels = source.pixels();
  for (size_t i = 0; uint8_t& level : drawn.pixels())
    level = levels[i++ / (source.channels() == 1 ? 3 : 1)];
  const double line =
      std::ceil(static_cast<double>(std::max(source.width(), source.height())) / 320);
  // The best box is drawn last, and so lies on top.
  for (size_t i = detections.size(); i-- > 0;) {
    const auto [left, top, right, bottom] = detections[i].box;
    for (const Box& side :
         {Box{left, top, right, top + line}, Box{left, bottom - line, right, bottom},
          Box{left, top, left + line, bottom}, Box{right - line, top, right, bottom}}) {
      fill_rectangle(drawn, side, box_colour(detections[i].index));
    }
  }
  return drawn;
}

}  // namespace ferrule::processing

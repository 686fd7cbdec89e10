#include "run/box_output.h"

#include "base/fail.h"
#include "data/outputs/boxes.h"
#include "text.h"

namespace ferrule::cli {

void BoxFlags::add_to(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {text_option("--boxes", "FILE.png", file, "Draw a detector's boxes over the photo"),
       number_option("--threshold", "SCORE", threshold,
                     "Leave out boxes below this (default: 0.25 for YOLO, 0.5 for SSD)", 0.0, 1.0),
       number_option("--overlap", "IOU", overlap,
                     "Leave out boxes that overlap a better one by more (default: 0.7)", 0.0,
                     1.0)});
}

std::optional<BoxOutput> BoxOutput::find(const BoxFlags& flags, const Program& program,
                                         const Execution& execution, const Photo& photo,
                                         LabelSource& labels) {
  std::vector<Tensor> outputs(program.outputs().size());
  for (int i = 0; Tensor & output : outputs) {
    const Tensor& held = execution.peek_output(i++);
    output = Tensor::borrow(held.info(), held.bytes());
  }
  const auto layout =
      find_box_layout(program, outputs, photo.mapping, labels.count_in_file(), flags.given());
  if (!layout && flags.given()) processing::refuse_box_layout(outputs);
  if (!layout) return std::nullopt;

  processing::DetectionOptions options{labels.take_from_file(), flags.threshold};
  options.overlap = flags.overlap.value_or(options.overlap);
  BoxOutput found;
  found.detections_ = decode_boxes(outputs, *layout, photo.mapping, options,
                                   labels.own_names(program.outputs()[layout->indices]));
  found.file_ = flags.file;
  if (!flags.file.empty()) found.drawn_ = draw_boxes(photo.image, found.detections_);
  return found;
}

void BoxOutput::save() const {
  if (drawn_) write_png(file_, *drawn_);
}

void BoxOutput::print() const {
  fmt::print("boxes: {}{}\n", detections_.size(), drawn_ ? ", drawn in " + printable(file_) : "");
  if (detections_.empty()) return;
  TextRows rows = {{"score", "left", "top", "right", "bottom", "class", drawn_ ? "colour" : ""}};
  for (const auto& [box, index, score, label] : detections_) {
    rows.push_back(
        {fmt::format("{:.3f}", score), fmt::format("{:.0f}", box.left),
         fmt::format("{:.0f}", box.top), fmt::format("{:.0f}", box.right),
         fmt::format("{:.0f}", box.bottom),
         fmt::format("{}{}(class {})", printable(label), label.empty() ? "" : " ", index),
         drawn_ ? format_colour(processing::box_colour(index)) : ""});
  }
  print_table(">>>>><<", rows);
}

Json BoxOutput::to_json() const {
  Json::Array boxes;
  for (const auto& [box, index, score, label] : detections_) {
    boxes.emplace_back(Json::Object{{"index", index},
                                    {"label", label.empty() ? Json() : Json(label)},
                                    {"score", score},
                                    {"box", Json::Array{box.left, box.top, box.right, box.bottom}},
                                    {"color", format_colour(processing::box_colour(index))}});
  }
  return boxes;
}

}  // namespace ferrule::cli

#include "data/outputs/box_layout.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "compiler/program_impl.h"
#include "data/metadata.h"
#include "ops/detection/ssd_post_process.h"
#include "tensor/convert.h"

namespace ferrule::processing {
namespace {

using Kind = BoxLayout::Kind;

/// The values at one position of a tensor's last axis.
std::vector<double> last_axis_column(const Tensor& tensor, size_t column) {
  const std::vector<double> values = real_values(tensor);
  const auto width = static_cast<size_t>(tensor.shape()[tensor.shape().rank() - 1]);
  std::vector<double> picked;
  for (size_t i = column; i < values.size(); i += width) picked.push_back(values[i]);
  return picked;
}

bool are_class_numbers(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) { return value == std::floor(value); });
}

/// Quantization can take a probability a little outside its range.
bool are_scores(std::span<const double> values) {
  return std::ranges::none_of(values, [](double value) { return value < -0.05 || value > 1.05; });
}

size_t ssd_class_count(const Program& program) {
  for (const Node& node : program.impl().source_graph().nodes) {
    if (const auto* op = node.op.as<ops::SsdPostProcess>()) return static_cast<size_t>(op->classes);
  }
  return 0;
}

/// TensorFlow 1 gives boxes, classes, scores and the count. TensorFlow 2 and signatures have other
/// orders, all with the scores before the classes.
std::optional<BoxLayout> ssd_layout(const Program& program, std::span<const Tensor> outputs) {
  const auto is_boxes = [](const Tensor& output) {
    return output.shape().rank() == 3 && output.shape()[0] == 1 && output.shape()[2] == 4;
  };
  const auto boxes = std::ranges::find_if(outputs, is_boxes);
  if (outputs.size() != 4 || boxes == outputs.end()) return std::nullopt;
  std::vector<size_t> lists;
  std::optional<size_t> count;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].shape() == Shape{1, boxes->shape()[1]}) lists.push_back(i);
    if (outputs[i].shape() == Shape{1}) count = i;
  }
  if (lists.size() != 2 || !count) return std::nullopt;
  if (boxes != outputs.begin()) std::swap(lists[0], lists[1]);
  for (int attempt = 0; attempt < 2; ++attempt, std::swap(lists[0], lists[1])) {
    if (are_class_numbers(real_values(outputs[lists[0]])) &&
        are_scores(real_values(outputs[lists[1]]))) {
      return BoxLayout{Kind::ssd,
                       ssd_class_count(program),
                       static_cast<size_t>(boxes - outputs.begin()),
                       lists[0],
                       lists[1],
                       *count};
    }
  }
  return std::nullopt;
}

/// Whether YOLO's grids over the input have `cells` cells together. Their strides double from 4 or
/// 8 up to 32 or 64.
bool is_cell_count(int64_t cells, const Mapping& mapping) {
  for (const int64_t finest : {4, 8}) {
    int64_t total = 0;
    for (int64_t stride = finest; stride <= 64; stride *= 2) {
      total += divide_up(mapping.width(), stride) * divide_up(mapping.height(), stride);
      if (stride >= 32 && total == cells) return true;
    }
  }
  return false;
}

/// A segmenter has further values for each box, which weigh the masks of its second output.
int64_t mask_weight_count(std::span<const Tensor> outputs) {
  if (outputs.size() != 2 || outputs[1].shape().rank() != 4) return 0;
  return outputs[1].shape()[1];
}

/// `known` is the number of classes, or 0. Only the metadata's is `is_stated`: a box may then have
/// further values after them, such as the points of a pose.
std::optional<BoxLayout> yolo_layout(std::span<const Tensor> outputs, const Mapping& mapping,
                                     int64_t known, bool is_stated, bool is_expected) {
  const Tensor& output = outputs.front();
  if (output.shape().rank() != 3 || output.shape()[0] != 1) return std::nullopt;
  const int64_t rows = output.shape()[1];
  const int64_t columns = output.shape()[2];
  const int64_t extra = mask_weight_count(outputs);
  const auto with_classes = [&](Kind kind, int64_t room) -> std::optional<BoxLayout> {
    const int64_t classes = is_stated && known > 0 && known <= room ? known : room - extra;
    if (classes < 1) return std::nullopt;
    return BoxLayout{kind, static_cast<size_t>(classes)};
  };
  if (is_cell_count(columns, mapping) && rows > 4) return with_classes(Kind::yolo_v8, rows - 4);
  if (rows % 3 == 0 && is_cell_count(rows / 3, mapping))
    return with_classes(Kind::yolo_v5, columns - 5);
  if (!is_stated && !is_expected) return std::nullopt;
  if ((columns == 6 || (is_stated && columns > 6)) &&
      are_class_numbers(last_axis_column(output, 5)) && are_scores(last_axis_column(output, 4))) {
    return BoxLayout{Kind::yolo_end_to_end, static_cast<size_t>(is_stated ? known : 0)};
  }
  if (known > 0 && rows == 4 + known + extra) return with_classes(Kind::yolo_v8, rows - 4);
  if (known > 0 && columns == 5 + known + extra) return with_classes(Kind::yolo_v5, columns - 5);
  return std::nullopt;
}

/// Logits, and the points of a pose, can lie where a layout has its scores.
bool has_yolo_scores(const BoxLayout& layout, const Tensor& output) {
  if (layout.kind != Kind::yolo_v8) return are_scores(last_axis_column(output, 4));
  const auto boxes = static_cast<size_t>(output.shape()[2]);
  const std::vector<double> values = real_values(output);
  return are_scores(std::span(values).subspan(4 * boxes, layout.classes * boxes));
}

}  // namespace

std::optional<BoxLayout> find_box_layout(const Program& program, std::span<const Tensor> outputs,
                                         const Mapping& mapping, size_t labels, bool is_expected) {
  if (const auto layout = ssd_layout(program, outputs)) return layout;
  if (outputs.front().shape().rank() != 3) return std::nullopt;
  const Metadata metadata(program);
  const std::string task = metadata.yolo_task();
  const bool is_stated = task == "detect" || task == "segment" || task == "pose";
  if (!is_stated && !task.empty()) return std::nullopt;
  const size_t known = is_stated ? metadata.labels(program.outputs().front()).names.size() : labels;
  const auto layout =
      yolo_layout(outputs, mapping, static_cast<int64_t>(known), is_stated, is_expected);
  return layout && has_yolo_scores(*layout, outputs.front()) ? layout : std::nullopt;
}

void refuse_box_layout(std::span<const Tensor> outputs) {
  std::string shapes;
  for (const Tensor& output : outputs)
    shapes += (shapes.empty() ? "" : ", ") + to_string(output.shape());
  fail(ErrorCode::invalid_argument,
       "the model gives {}, which is not the upright boxes of an SSD model (boxes, classes, scores "
       "and a count) or of a YOLO model ([1, 4 + classes, N], [1, N, 5 + classes] or [1, N, 6])",
       shapes);
}

}  // namespace ferrule::processing

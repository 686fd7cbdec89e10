// What a model says about the data that goes in and comes out, wherever its format keeps that.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/labels.h"
#include "ferrule/model.h"
#include "ferrule/processing.h"

namespace ferrule::processing {

/// How images were prepared in training. What the model does not state is unset or 0.
struct ImageRecipe {
  std::optional<Normalization> normalization;
  ResizeOptions resize;
  bool bgr = false;
  /// The size for an input that leaves it free.
  int64_t width = 0;
  int64_t height = 0;
  int64_t channels = 3;
  /// In place of a size: the image keeps its proportions, and its shorter side gets this length,
  /// unless the longer one would then be over `longest_edge`.
  int64_t shortest_edge = 0;
  int64_t longest_edge = kMaxImageSide;
};

struct AudioRecipe {
  std::optional<int> sample_rate;
  /// Each recording is scaled to a mean of 0 and a variance of 1.
  bool standardize = false;
};

/// The tokens of a CTC model, by their numbers.
struct Vocabulary {
  std::vector<std::string> tokens;
  size_t blank = 0;
};

/// Nothing is read until it is asked for, so damaged metadata throws `invalid_model` only from the
/// calls that need the damaged part.
class Metadata {
 public:
  /// Empty metadata.
  Metadata() = default;
  Metadata(Model model, size_t graph);
  explicit Metadata(const Program& program);

  ImageRecipe image(const TensorSpec& input) const;
  AudioRecipe audio(const TensorSpec& input) const;
  /// In the first language if `locale` is empty. Throws when there are labels, but none in
  /// `locale`.
  Labels labels(const TensorSpec& output, std::string_view locale = {}) const;
  /// Nothing unless the model transcribes speech by CTC.
  std::optional<Vocabulary> vocabulary() const;
  /// Whether each class has a probability of its own, and they need not add up to 1.
  bool is_multi_label() const;
  /// "detect", "segment", "pose" and so on for a YOLO model from Ultralytics; otherwise empty.
  std::string yolo_task() const;

 private:
  bool has_format(std::string_view format) const;

  std::optional<Model> model_;
  size_t graph_ = 0;
};

[[noreturn]] void refuse_metadata(std::string_view cause);

/// Whether the file leaves an axis free and it has been given no dimension, so that it is still 1.
inline bool is_unchosen(const TensorSpec& input, int axis) {
  return input.shape_signature.rank() == input.info.shape.rank() &&
         input.shape_signature[axis] < 0 && input.info.shape[axis] == 1;
}

/// Throws when `ports`, the inputs or the outputs of a program, have none at `index`.
const TensorSpec& port_at(const std::vector<TensorSpec>& ports, int index, std::string_view kind);

}  // namespace ferrule::processing

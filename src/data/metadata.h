#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "ferrule/model.h"
#include "ferrule/processing.h"

namespace ferrule::processing {

struct Labels {
  std::vector<std::string> names;
  /// Whether the labels name the tensor's values, as for a detector's classes, and not the
  /// positions along an axis.
  bool name_values = false;
};

/// What a .tflite file says about the inputs and outputs of one of its graphs.
///
/// Nothing is read until it is asked for, so damaged metadata throws `invalid_model` only from the
/// calls that need the damaged part.
class Metadata {
 public:
  /// Empty metadata.
  Metadata() = default;
  Metadata(const Model& model, size_t graph);
  explicit Metadata(const Program& program);

  std::optional<Normalization> normalization(const TensorSpec& input) const;
  /// 0 if it is not stated.
  uint32_t sample_rate(const TensorSpec& input) const;
  /// In the first language if `locale` is empty. Throws when there are labels, but none in
  /// `locale`.
  Labels labels(const TensorSpec& output, std::string_view locale = {}) const;

 private:
  std::shared_ptr<const FileBytes> file_;
  size_t graph_ = 0;
};

/// Throws when `ports`, the inputs or the outputs of a program, have none at `index`.
const TensorSpec& port_at(const std::vector<TensorSpec>& ports, int index, std::string_view kind);

}  // namespace ferrule::processing

// The standard metadata of a .tflite file, for the inputs and outputs of one of its graphs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "base/file.h"
#include "data/metadata.h"
#include "graph/graph.h"

namespace ferrule::processing {

class TfliteMetadata {
 public:
  TfliteMetadata(const Model& model, size_t graph) : file_(model.module().file), graph_(graph) {}

  std::optional<Normalization> normalization(const TensorSpec& input) const;
  /// 0 if it is not stated.
  uint32_t sample_rate(const TensorSpec& input) const;
  Labels labels(const TensorSpec& output, std::string_view locale) const;

 private:
  std::shared_ptr<const FileBytes> file_;
  size_t graph_;
};

}  // namespace ferrule::processing

// The configuration that transformers saves with a model: preprocessor_config.json, config.json and
// vocab.json. A file that is not there states nothing.
#pragma once

#include <filesystem>
#include <optional>
#include <utility>

#include "data/metadata.h"

namespace ferrule::processing {

class HuggingFaceFolder {
 public:
  /// The files lie beside `model`, or above it if its folder is called onnx. The path is empty for
  /// a model that was loaded from memory.
  explicit HuggingFaceFolder(std::filesystem::path model) : model_(std::move(model)) {}

  /// These two throw `unsupported` for a processor that does what Ferrule does not.
  ImageRecipe image() const;
  AudioRecipe audio() const;
  Labels labels() const;
  bool is_multi_label() const;
  std::optional<Vocabulary> vocabulary() const;

 private:
  std::filesystem::path model_;
};

}  // namespace ferrule::processing

#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace ferrule::onnx {

/// The files beside a model in which it keeps weights. Each is mapped once.
///
/// The model chooses their names, so a malicious one could return any of the user's files as an
/// output. They must therefore be inside the model's folder, also once links are followed.
class ExternalData {
 public:
  /// `model` is empty for a model that was loaded from bytes.
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  /// For an .ort file, which is the only place of its weights, and has the empty name.
  explicit ExternalData(std::shared_ptr<const FileBytes> own)
      : by_location_{{"", std::move(own)}} {}

  std::shared_ptr<const FileBytes> open(std::string_view location);
  std::vector<std::shared_ptr<const FileBytes>> opened() const;
  /// The total size of the files opened so far.
  uint64_t bytes() const noexcept { return bytes_; }

 private:
  std::filesystem::path resolve(std::string_view location) const;

  std::filesystem::path model_;
  std::map<std::string, std::shared_ptr<const FileBytes>, std::less<>> by_location_;
  std::map<std::filesystem::path, std::shared_ptr<const FileBytes>> by_path_;
  uint64_t bytes_ = 0;
};

}  // namespace ferrule::onnx

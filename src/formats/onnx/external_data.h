#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"

namespace ferrule::onnx {

/// The files beside a model in which it keeps weights. Each is mapped once.
///
/// A model names them itself, and could otherwise give any file of its user's as an output. So they
/// must be inside its folder, also once links are followed.
class ExternalData {
 public:
  /// `model` is empty for one that was loaded from bytes.
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  std::shared_ptr<const FileBytes> open(std::string_view location);
  /// The size of those opened so far.
  uint64_t bytes() const noexcept { return bytes_; }

 private:
  std::filesystem::path resolve(std::string_view location) const;

  std::filesystem::path model_;
  std::map<std::string, std::shared_ptr<const FileBytes>, std::less<>> by_location_;
  std::map<std::filesystem::path, std::shared_ptr<const FileBytes>> by_path_;
  uint64_t bytes_ = 0;
};

}  // namespace ferrule::onnx

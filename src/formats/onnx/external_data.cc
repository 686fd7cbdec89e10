#include "formats/onnx/external_data.h"

#include <system_error>

#include "base/fail.h"
#include "base/file.h"
#include "formats/companion_file.h"

namespace ferrule::onnx {

namespace fs = std::filesystem;

fs::path ExternalData::resolve(std::string_view location) const {
  if (model_.empty()) {
    fail(
        ErrorCode::invalid_model,
        "its data is in the file {}, which a model given as bytes cannot find; load it by its path",
        quote(location));
  }
  std::error_code error;
  if (const auto file = find_companion(model_, location, error)) return *file;
  if (error) {
    fail(ErrorCode::io, "cannot read its data from {}: {}; keep that file beside the model",
         quote((model_.parent_path() / location).string()), error.message());
  }
  fail(ErrorCode::invalid_model,
       "its data is in {}, which is not inside the model's folder; save the model again with its "
       "data beside it",
       quote(location));
}

std::shared_ptr<const FileBytes> ExternalData::open(std::string_view location) {
  if (const auto found = by_location_.find(location); found != by_location_.end()) {
    return found->second;
  }
  const fs::path path = resolve(location);
  std::shared_ptr<const FileBytes>& file = by_path_[path];
  if (!file) {
    file = FileBytes::map(path);
    bytes_ += file->bytes().size();
  }
  return by_location_.emplace(location, file).first->second;
}

std::vector<std::shared_ptr<const FileBytes>> ExternalData::opened() const {
  std::vector<std::shared_ptr<const FileBytes>> files;
  files.reserve(by_path_.size());
  for (const auto& [path, file] : by_path_) files.push_back(file);
  return files;
}

}  // namespace ferrule::onnx

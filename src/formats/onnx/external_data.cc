#include "formats/onnx/external_data.h"

#include <algorithm>
#include <system_error>

#include "base/fail.h"

namespace ferrule::onnx {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_outside(std::string_view location) {
  fail(ErrorCode::invalid_model,
       "its data is in {}, which is not inside the model's folder; save the model again with its "
       "data beside it",
       quote(location));
}

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) {
    fail(ErrorCode::io, "cannot read its data from {}: {}; keep that file beside the model",
         quote(path.string()), error.message());
  }
  return real;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

}  // namespace

fs::path ExternalData::resolve(std::string_view location) const {
  const fs::path relative(location);
  if (location.empty() || location.find('\0') != std::string_view::npos ||
      relative.has_root_path() ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    refuse_outside(location);
  }
  if (model_.empty()) {
    fail(
        ErrorCode::invalid_model,
        "its data is in the file {}, which a model given as bytes cannot find; load it by its path",
        quote(location));
  }
  const fs::path folder = model_.has_parent_path() ? model_.parent_path() : ".";
  fs::path file = real_path(folder / relative);
  // A download cache, such as Hugging Face's, links the model and its data to one folder of blobs.
  const bool is_beside_model = file.parent_path() == real_path(model_).parent_path();
  if (!is_beside_model && !is_inside(file, real_path(folder))) refuse_outside(location);
  return file;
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

}  // namespace ferrule::onnx

#include "formats/companion_file.h"

#include <algorithm>

namespace ferrule {

namespace fs = std::filesystem;

std::optional<fs::path> find_companion(const fs::path& model, std::string_view name,
                                       std::error_code& error) {
  const fs::path relative(name);
  if (name.empty() || name.find('\0') != std::string_view::npos || relative.has_root_path() ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    return std::nullopt;
  }
  const auto resolve = [&](const fs::path& path) {
    return error ? fs::path() : fs::canonical(path, error);
  };
  const fs::path folder = resolve(model.parent_path() / ".");
  // A download cache, such as Hugging Face's, links the model and its data to one folder of blobs.
  const fs::path blobs = resolve(model).parent_path();
  fs::path file = resolve(folder / relative);
  const bool is_inside =
      std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
  if (error || (!is_inside && file.parent_path() != blobs)) return std::nullopt;
  return file;
}

}  // namespace ferrule

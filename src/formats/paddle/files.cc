#include "formats/paddle/files.h"

#include <algorithm>
#include <system_error>
#include <vector>

#include "base/fail.h"
#include "base/file.h"
#include "formats/companion_file.h"
#include "formats/paddle/description.h"
#include "formats/protobuf.h"

namespace ferrule::paddle {
namespace {

namespace fs = std::filesystem;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

fs::path usual_parameters(fs::path program) { return program.replace_extension(".pdiparams"); }

bool is_program(const fs::path& path) {
  const std::string name = path.filename().string();
  // Archives made on macOS have a "._" companion for every file.
  if (name.starts_with('.') || !is_file(path)) return false;
  // Files with these names count even when they are damaged, so that loading can say how.
  if (name == "__model__" || path.extension() == ".pdmodel") return true;
  if (path.extension() == ".json" && is_file(usual_parameters(path))) return true;
  if (name != "model" && path.extension() != ".json") return false;
  const auto file = FileBytes::map(path);
  const std::string_view text = protobuf::as_text(file->bytes());
  return is_protobuf_program(text) || is_json_program(text);
}

}  // namespace

fs::path find_program(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (is_program(entry->path())) found.push_back(entry->path());
  }
  if (error) fail(ErrorCode::io, "cannot read {}: {}", quote(folder.string()), error.message());
  if (found.size() == 1) return found[0];
  if (found.empty()) {
    fail(ErrorCode::io,
         "cannot read {}: it is a folder, and has no Paddle model (.pdmodel, .json or __model__); "
         "name the model's file",
         quote(folder.string()));
  }
  std::ranges::sort(found);
  std::string names;
  for (const fs::path& path : found) {
    names += (names.empty() ? "" : ", ") + quote(path.filename().string());
  }
  fail(ErrorCode::invalid_argument, "{} has several Paddle models; name one of them: {}",
       quote(folder.string()), names);
}

std::optional<fs::path> find_combined_parameters(const fs::path& program) {
  const fs::path folder = program.parent_path();
  for (const fs::path& path :
       {usual_parameters(program), folder / "__params__", folder / "params"}) {
    if (is_file(path)) return path;
  }
  return std::nullopt;
}

fs::path find_parameter(const fs::path& program, const std::string& name) {
  std::error_code error;
  if (const auto file = find_companion(program, name, error)) return *file;
  if (!error) {
    fail(ErrorCode::invalid_model, "the name of the parameter {} leads out of the model's folder",
         quote(name));
  }
  const fs::path combined = program.has_extension() ? usual_parameters(program) : "__params__";
  fail(ErrorCode::io,
       "the model's parameters are missing: put {} beside it, or a file for each, such as {}",
       quote(combined.filename().string()), quote(name));
}

}  // namespace ferrule::paddle

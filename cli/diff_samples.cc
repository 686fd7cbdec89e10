#include "diff_samples.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string_view>

#include "base/fail.h"

namespace ferrule::cli {
namespace {

struct SampleFolder {
  size_t argument = 0;
  /// "NAME=", or empty.
  std::string prefix;
  std::filesystem::path path;
  std::vector<std::filesystem::path> files;

  std::filesystem::path key(size_t i) const {
    return files[i].lexically_relative(path).replace_extension();
  }
};

/// Hidden files, and the notes and labels that lie beside samples. Any other file is read, so that
/// one in an unknown format is refused and not silently left out.
bool is_no_sample(const std::filesystem::path& path) {
  constexpr auto kExtensions = std::to_array<std::string_view>(
      {".csv", ".db", ".ini", ".json", ".md", ".tsv", ".txt", ".xml", ".yaml", ".yml"});
  const std::string name = path.filename().string();
  return name.starts_with('.') || name == "README" || name == "LICENSE" ||
         std::ranges::count(kExtensions, path.extension().string()) > 0;
}

std::vector<std::filesystem::path> files_below(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  std::filesystem::recursive_directory_iterator entry(folder, error);
  for (; !error && entry != end(entry); entry.increment(error)) {
    std::error_code ignored;
    if (is_no_sample(entry->path())) {
      entry.disable_recursion_pending();
    } else if (entry->is_symlink(ignored) || !entry->is_directory(ignored)) {
      files.push_back(entry->path());
    }
  }
  if (error) fail(ErrorCode::io, "cannot list {}: {}", quote(folder.string()), error.message());
  if (files.empty()) {
    fail(ErrorCode::invalid_input, "the folder {} holds no samples", quote(folder.string()));
  }
  std::ranges::sort(files);
  return files;
}

std::optional<SampleFolder> as_sample_folder(const std::string& argument, size_t position) {
  // Both names and paths may hold an equals sign.
  for (size_t start = 0; start < argument.size(); ++start) {
    std::error_code ignored;
    if (start > 0 && argument[start - 1] != '=') continue;
    const std::filesystem::path path = argument.substr(start);
    if (std::filesystem::is_directory(path, ignored)) {
      return SampleFolder{position, argument.substr(0, start), path, files_below(path)};
    }
    if (std::filesystem::exists(path, ignored)) break;
  }
  return std::nullopt;
}

void check_pairing(const SampleFolder& first, const SampleFolder& other) {
  for (size_t i = 0; i < std::max(first.files.size(), other.files.size()); ++i) {
    const bool in_first = i < first.files.size();
    const bool in_other = i < other.files.size();
    if (in_first && in_other && first.key(i) == other.key(i)) continue;
    const bool is_first = !in_other || (in_first && first.key(i) < other.key(i));
    fail(ErrorCode::invalid_input, "{} has no file of the same name in {}",
         quote((is_first ? first : other).files[i].string()),
         quote((is_first ? other : first).path.string()));
  }
}

}  // namespace

std::vector<Sample> list_samples(const InputFlags& flags) {
  std::vector<SampleFolder> folders;
  for (size_t i = 0; i < flags.arguments.size(); ++i) {
    if (auto folder = as_sample_folder(flags.arguments[i], i)) folders.push_back(*folder);
  }
  if (folders.empty()) return {{{}, flags}};
  std::vector<Sample> samples;
  for (const std::filesystem::path& file : folders[0].files) {
    samples.push_back({file.string(), flags});
  }
  for (const SampleFolder& folder : folders) {
    check_pairing(folders[0], folder);
    for (size_t i = 0; i < samples.size(); ++i) {
      samples[i].flags.arguments[folder.argument] = folder.prefix + folder.files[i].string();
    }
  }
  return samples;
}

}  // namespace ferrule::cli

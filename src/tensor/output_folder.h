// Writes the files of one result into a folder that may hold earlier results and the user's files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/tensor.h"
#include "platform/file.h"

namespace ferrule {

/// The folder gets all the files that were added, at commit(), or else stays as it was.
class OutputFolder {
 public:
  /// `reserved` is a regular expression for the names that a reader would take as part of the
  /// result. The folder is created if it is missing.
  OutputFolder(std::filesystem::path path, const char* reserved);

  void add(const std::string& name, const Tensor& tensor);
  void add(const std::string& name, std::initializer_list<std::span<const std::byte>> parts);

  struct Renamed {
    std::filesystem::path from;
    std::filesystem::path to;
  };
  /// Puts the added files in place of all that have reserved names. Arrays that Ferrule wrote are
  /// deleted. Anything else may be the user's only copy, so it becomes NAME.~1~, and is returned.
  std::vector<Renamed> commit();

 private:
  std::vector<std::filesystem::path> reserved_files() const;

  std::filesystem::path path_;
  const char* reserved_;
  /// Inside the folder, so that a rename moves a file without copying it.
  std::optional<platform::TemporaryFolder> drafts_;
  std::set<std::string> added_;
};

}  // namespace ferrule

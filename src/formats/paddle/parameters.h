#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "formats/paddle/description.h"
#include "graph/constant_value.h"

namespace ferrule::paddle {

/// The values of a program's stored variables.
class Parameters {
 public:
  /// Reads the files beside `path`, the program's own file. `path` is empty for a program that was
  /// loaded from memory.
  Parameters(const Description& program, const std::filesystem::path& path);
  /// Reads one file that has all the parameters.
  Parameters(const Description& program, const std::shared_ptr<const FileBytes>& combined);

  const std::vector<std::shared_ptr<const FileBytes>>& files() const noexcept { return files_; }
  uint64_t file_bytes() const noexcept { return file_bytes_; }
  /// Throws unless the value has the type that the program declares, which Ferrule must have.
  ConstantValue value_of(const Variable& variable);

 private:
  struct Record {
    TensorType type;
    std::shared_ptr<const FileBytes> file;
    std::string_view bytes;
    ConstantValue value;
  };
  class Reader;

  void list_names(const Description& program);
  void read_combined(const std::shared_ptr<const FileBytes>& file);
  void read_separate(const std::filesystem::path& path);

  /// By name, which is also their order in a combined file.
  std::map<std::string, std::shared_ptr<Record>> records_;
  std::vector<std::shared_ptr<const FileBytes>> files_;
  uint64_t file_bytes_ = 0;
};

}  // namespace ferrule::paddle

// Mapping, replacing and making files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

namespace ferrule::platform {

/// what() is the cause, such as "Permission denied".
struct FileError : std::runtime_error {
  FileError(const char* verb, const std::string& cause) : runtime_error(cause), action(verb) {}

  /// What could not be done: "read", "map" or "write".
  const char* action;
};

/// A regular file, mapped for reading.
class MappedFile {
 public:
  /// At least `slack` readable bytes follow the contents. Throws FileError.
  MappedFile(const std::filesystem::path& path, size_t slack);

  /// It starts at a page, even for an empty file.
  std::span<const std::byte> bytes() const noexcept { return {pages_.get(), size_}; }
  /// Takes the whole pages in `range` out of the resident set. They stay readable. Memory outside
  /// the file is ignored.
  void evict(std::span<const std::byte> range) const noexcept;

 private:
  std::shared_ptr<std::byte> pages_;
  size_t size_ = 0;
};

/// Writes `parts` one after another, so that `path` holds either all of them or what it held
/// before. Throws FileError.
void replace_file(const std::filesystem::path& path,
                  std::span<const std::span<const std::byte>> parts);

/// From now on, a write past this process's limit on file sizes fails as on a full disk, and can be
/// cleaned up. Otherwise it ends the process.
void survive_file_size_limit();

/// A new folder that only this user can read. It is removed with all that it holds.
class TemporaryFolder {
 public:
  /// Throws std::filesystem::filesystem_error.
  explicit TemporaryFolder(
      const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace ferrule::platform

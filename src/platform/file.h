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

/// A regular file, open for reading. Its members throw FileError.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  /// When it was opened.
  size_t size() const noexcept;
  /// Whether it has been written to since. A file that was renamed over it does not count.
  bool has_changed() const;
  /// Fills `bytes` from `offset` on.
  void read(size_t offset, std::span<std::byte> bytes) const;
  /// Maps all of it, followed by at least `slack` readable bytes. The mapping starts at a page.
  std::shared_ptr<const std::byte> map(size_t slack) const;

 private:
  struct State;

  /// What map() gives where the system cannot map the file.
  std::shared_ptr<const std::byte> read_into_pages(size_t slack) const;

  std::shared_ptr<const State> state_;
};

/// Takes the whole pages in `range`, a part of what InputFile::map() gave, out of the resident set.
/// They stay readable.
void evict_mapped_pages(std::span<const std::byte> range) noexcept;

/// Writes `parts` one after another, so that `path` holds either all of them or what it held
/// before. Throws FileError.
void replace_file(const std::filesystem::path& path,
                  std::span<const std::span<const std::byte>> parts);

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

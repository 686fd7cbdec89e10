#pragma once

#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>

namespace ferrule {

/// Immutable bytes, mapped from a file or copied, aligned to kAlignment and followed by kReadSlack
/// readable bytes. Tensors that borrow from them share their ownership.
class FileBytes {
 public:
  /// Maps a large file, and reads a small one. Throws `io`, naming the file and the cause, unless
  /// it is a readable regular file.
  static std::shared_ptr<const FileBytes> map(const std::filesystem::path& path);
  static std::shared_ptr<const FileBytes> copy(std::span<const std::byte> bytes);

  FileBytes() = default;
  FileBytes(const FileBytes&) = delete;
  FileBytes& operator=(const FileBytes&) = delete;
  virtual ~FileBytes() = default;

  /// Calls check_unchanged() first.
  virtual std::span<const std::byte> bytes() const = 0;
  /// Throws `io` if the bytes are mapped from a file that has been written to since.
  virtual void check_unchanged() const {}
  /// Whether `range` lies in these bytes, and they are mapped.
  virtual bool is_mapped(std::span<const std::byte> /*range*/) const noexcept { return false; }

  /// A copy of `range`, with the same slack, that no change to the file affects. Null unless
  /// is_mapped(). Calls that overlap in time share one copy.
  virtual std::shared_ptr<const std::byte> copy_of(std::span<const std::byte> /*range*/) const {
    return nullptr;
  }
  /// A hint that `range` will not be read again soon: mapped pages in it leave the resident set,
  /// and stay readable. Memory outside these bytes is ignored.
  virtual void evict(std::span<const std::byte> /*range*/) const noexcept {}
  /// The file that they come from; empty for a copy().
  const std::filesystem::path& path() const noexcept { return path_; }

 private:
  std::filesystem::path path_;
};

/// Writes `parts` in order. Afterwards `path` holds either all of them or its previous contents.
void write_file_atomically(const std::filesystem::path& path,
                           std::initializer_list<std::span<const std::byte>> parts);
void write_file_atomically(const std::filesystem::path& path, std::string_view text);

}  // namespace ferrule

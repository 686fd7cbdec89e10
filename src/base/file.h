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
  /// Throws `io`, naming the file and the cause, unless it is a readable regular file.
  static std::shared_ptr<const FileBytes> map(const std::filesystem::path& path);
  static std::shared_ptr<const FileBytes> copy(std::span<const std::byte> bytes);

  FileBytes() = default;
  FileBytes(const FileBytes&) = delete;
  FileBytes& operator=(const FileBytes&) = delete;
  virtual ~FileBytes() = default;

  virtual std::span<const std::byte> bytes() const noexcept = 0;
  /// A hint that `range` will not be read again soon: mapped pages in it leave the resident set,
  /// and stay readable. Memory outside these bytes is ignored.
  virtual void evict(std::span<const std::byte> range) const noexcept = 0;
  /// The file that was mapped; empty for a copy.
  const std::filesystem::path& path() const noexcept { return path_; }

 private:
  std::filesystem::path path_;
};

/// Writes `parts` in order. Afterwards `path` holds either all of them or its previous contents.
void write_file_atomically(const std::filesystem::path& path,
                           std::initializer_list<std::span<const std::byte>> parts);
void write_file_atomically(const std::filesystem::path& path, std::string_view text);

}  // namespace ferrule

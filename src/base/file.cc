#include "base/file.h"

#include <algorithm>

#include "base/aligned_buffer.h"
#include "base/fail.h"
#include "platform/file.h"

namespace ferrule {
namespace {

[[noreturn]] void fail_on_file(const platform::FileError& error,
                               const std::filesystem::path& path) {
  fail(ErrorCode::io, "cannot {} {}: {}", error.action, quote(path.string()), error.what());
}

class MappedBytes final : public FileBytes {
 public:
  explicit MappedBytes(const std::filesystem::path& path) : file_(path, kReadSlack) {}

  std::span<const std::byte> bytes() const noexcept override { return file_.bytes(); }
  void evict(std::span<const std::byte> range) const noexcept override { file_.evict(range); }

 private:
  platform::MappedFile file_;
};

class CopiedBytes final : public FileBytes {
 public:
  explicit CopiedBytes(std::span<const std::byte> bytes) : buffer_(bytes.size()) {
    std::copy(bytes.begin(), bytes.end(), buffer_.data());
  }
  std::span<const std::byte> bytes() const noexcept override {
    return {buffer_.data(), buffer_.size()};
  }
  void evict(std::span<const std::byte> /*range*/) const noexcept override {}

 private:
  AlignedBuffer buffer_;
};

}  // namespace

std::shared_ptr<const FileBytes> FileBytes::map(const std::filesystem::path& path) {
  try {
    auto mapping = std::make_shared<MappedBytes>(path);
    mapping->path_ = path;
    return mapping;
  } catch (const platform::FileError& error) {
    fail_on_file(error, path);
  }
}

std::shared_ptr<const FileBytes> FileBytes::copy(std::span<const std::byte> bytes) {
  return std::make_shared<CopiedBytes>(bytes);
}

void write_file_atomically(const std::filesystem::path& path,
                           std::initializer_list<std::span<const std::byte>> parts) {
  try {
    platform::replace_file(path, parts);
  } catch (const platform::FileError& error) {
    fail_on_file(error, path);
  }
}

void write_file_atomically(const std::filesystem::path& path, std::string_view text) {
  write_file_atomically(path, {std::as_bytes(std::span(text))});
}

}  // namespace ferrule

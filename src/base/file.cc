#include "base/file.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "base/aligned_buffer.h"
#include "base/fail.h"
#include "platform/file.h"

namespace ferrule {
namespace {

[[noreturn]] void fail_on_file(const platform::FileError& error,
                               const std::filesystem::path& path) {
  fail(ErrorCode::io, "cannot {} {}: {}", error.action, quote(path.string()), error.what());
}

/// Reading a smaller file costs no more than mapping it. It can also be rewritten within one tick
/// of the file system's clock, so that the change would go unnoticed.
constexpr size_t kSmallestMappedFile = size_t{1} << 20;

class MappedBytes final : public FileBytes {
 public:
  explicit MappedBytes(platform::InputFile file)
      : file_(std::move(file)), pages_(file_.map(kReadSlack)) {}

  std::span<const std::byte> bytes() const override {
    check_unchanged();
    return {pages_.get(), file_.size()};
  }

  void check_unchanged() const override {
    try {
      if (!file_.has_changed()) return;
    } catch (const platform::FileError& error) {
      fail_on_file(error, path());
    }
    fail(ErrorCode::io, "{} has changed since it was loaded; load it again",
         quote(path().string()));
  }

  std::shared_ptr<const std::byte> copy_of(std::span<const std::byte> range) const override {
    const size_t offset = offset_of(range);
    if (offset >= file_.size()) return nullptr;
    const std::lock_guard lock(mutex_);
    Region region{offset, range.size()};
    // Only ranges that overlap can add up to more than the file. They share one copy of all of it.
    const bool is_new = !copies_.contains(region);
    if (is_new && copied_bytes_ + range.size() > file_.size()) {
      region = {0, file_.size()};
      if (!whole_) copies_[region] = whole_ = read(region);
    } else if (is_new) {
      copied_bytes_ += range.size();
    }
    std::shared_ptr<const AlignedBuffer> copy = copies_[region].lock();
    if (!copy) copies_[region] = copy = read(region);
    evict(range);
    return {copy, copy->data() + (offset - region.first)};
  }

  bool is_mapped(std::span<const std::byte> range) const noexcept override {
    return offset_of(range) < file_.size();
  }

  void evict(std::span<const std::byte> range) const noexcept override {
    if (is_mapped(range)) platform::evict_mapped_pages(range);
  }

 private:
  /// An offset and a size.
  using Region = std::pair<size_t, size_t>;

  /// Past the end for memory outside the mapping.
  size_t offset_of(std::span<const std::byte> range) const noexcept {
    return reinterpret_cast<uintptr_t>(range.data()) - reinterpret_cast<uintptr_t>(pages_.get());
  }

  std::shared_ptr<const AlignedBuffer> read(Region region) const {
    auto buffer = std::make_shared<AlignedBuffer>(region.second);
    try {
      file_.read(region.first, {buffer->data(), buffer->size()});
    } catch (const platform::FileError& error) {
      check_unchanged();  // A change explains the failure best.
      fail_on_file(error, path());
    }
    check_unchanged();
    return buffer;
  }

  platform::InputFile file_;
  std::shared_ptr<const std::byte> pages_;
  mutable std::mutex mutex_;
  mutable std::map<Region, std::weak_ptr<const AlignedBuffer>> copies_;
  mutable std::shared_ptr<const AlignedBuffer> whole_;
  mutable size_t copied_bytes_ = 0;
};

class CopiedBytes final : public FileBytes {
 public:
  explicit CopiedBytes(std::span<const std::byte> bytes) : buffer_(bytes.size()) {
    std::copy(bytes.begin(), bytes.end(), buffer_.data());
  }
  explicit CopiedBytes(const platform::InputFile& file) : buffer_(file.size()) {
    file.read(0, {buffer_.data(), buffer_.size()});
  }

  std::span<const std::byte> bytes() const override { return {buffer_.data(), buffer_.size()}; }

 private:
  AlignedBuffer buffer_;
};

}  // namespace

std::shared_ptr<const FileBytes> FileBytes::map(const std::filesystem::path& path) {
  try {
    const platform::InputFile file(path);
    std::shared_ptr<FileBytes> bytes;
    if (file.size() < kSmallestMappedFile) {
      bytes = std::make_shared<CopiedBytes>(file);
    } else {
      bytes = std::make_shared<MappedBytes>(file);
    }
    bytes->path_ = path;
    return bytes;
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

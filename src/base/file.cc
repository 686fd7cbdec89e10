#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <system_error>
#include <utility>

#include "base/aligned_buffer.h"
#include "base/arithmetic.h"
#include "base/fail.h"

namespace ferrule {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action, const std::filesystem::path& path) {
  const std::string cause = std::generic_category().message(errno);
  fail(ErrorCode::io, "cannot {} {}: {}", action, quote(path.string()), cause);
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int get() const { return number_; }
  /// A network file system may tell only now that the disk is full.
  bool finish() { return close(std::exchange(number_, -1)) == 0; }

 private:
  int number_;
};

class MappedBytes final : public FileBytes {
 public:
  struct Unmap {
    size_t length;
    void operator()(std::byte* start) const noexcept { munmap(start, length); }
  };
  using Pages = std::unique_ptr<std::byte, Unmap>;

  MappedBytes(Pages start, size_t size) : start_(std::move(start)), size_(size) {}

  std::span<const std::byte> bytes() const noexcept override { return {start_.get(), size_}; }

  void evict(std::span<const std::byte> range) const noexcept override {
    const size_t offset =
        reinterpret_cast<uintptr_t>(range.data()) - reinterpret_cast<uintptr_t>(start_.get());
    if (offset >= size_) return;
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t first = round_up(offset, page);
    const size_t last = std::min(offset + range.size(), size_) / page * page;
    if (first < last) madvise(start_.get() + first, last - first, MADV_DONTNEED);
  }

 private:
  Pages start_;
  size_t size_;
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

bool write_all(const Descriptor& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
  return true;
}

}  // namespace

std::shared_ptr<const FileBytes> FileBytes::map(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail_with_errno("read", path);
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorCode::io, "cannot read {}: it is {}", quote(path.string()),
         S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return copy({});
  // The file goes over a longer mapping of zeros, which gives it its slack.
  void* address = mmap(nullptr, size + kReadSlack, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) fail_with_errno("map", path);
  MappedBytes::Pages pages(static_cast<std::byte*>(address), {size + kReadSlack});
  auto mapping = std::make_shared<MappedBytes>(std::move(pages), size);
  if (mmap(address, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file.get(), 0) == MAP_FAILED) {
    fail_with_errno("map", path);
  }
  mapping->path_ = path;
  return mapping;
}

std::shared_ptr<const FileBytes> FileBytes::copy(std::span<const std::byte> bytes) {
  return std::make_shared<CopiedBytes>(bytes);
}

void write_file_atomically(const std::filesystem::path& path,
                           std::initializer_list<std::span<const std::byte>> parts) {
  static std::atomic<unsigned> serial{0};
  const std::filesystem::path draft =
      path.parent_path() / fmt::format(".ferrule-{}-{}.tmp", getpid(), serial++);
  Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0) fail_with_errno("write", path);
  const bool written =
      std::all_of(parts.begin(), parts.end(), [&](auto part) { return write_all(file, part); });
  if (!written || !file.finish() || rename(draft.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    unlink(draft.c_str());
    errno = cause;
    fail_with_errno("write", path);
  }
}

void write_file_atomically(const std::filesystem::path& path, std::string_view text) {
  write_file_atomically(path, {std::as_bytes(std::span(text))});
}

}  // namespace ferrule

#include "platform/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <system_error>
#include <utility>

namespace ferrule::platform {
namespace {

[[noreturn]] void throw_file_error(const char* action, int cause = errno) {
  throw FileError(action, std::generic_category().message(cause));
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

bool write_all(const Descriptor& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
  return true;
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path, size_t slack) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) throw_file_error("read");
  if (!S_ISREG(status.st_mode)) {
    throw FileError("read", S_ISDIR(status.st_mode) ? "it is a folder, not a file"
                                                    : "it is not a regular file");
  }
  size_ = static_cast<size_t>(status.st_size);
  // The file is mapped over a longer mapping of zeros, which gives it its slack.
  const size_t length = std::max<size_t>(size_ + slack, 1);
  void* const start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw_file_error("map");
  pages_.reset(static_cast<std::byte*>(start),
               [length](std::byte* pages) { munmap(pages, length); });
  if (size_ > 0 &&
      mmap(start, size_, PROT_READ, MAP_PRIVATE | MAP_FIXED, file.get(), 0) == MAP_FAILED) {
    throw_file_error("map");
  }
}

void MappedFile::evict(std::span<const std::byte> range) const noexcept {
  const size_t offset =
      reinterpret_cast<uintptr_t>(range.data()) - reinterpret_cast<uintptr_t>(pages_.get());
  if (offset >= size_) return;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t first = (offset + page - 1) / page * page;
  const size_t last = std::min(offset + range.size(), size_) / page * page;
  if (first < last) madvise(pages_.get() + first, last - first, MADV_DONTNEED);
}

void replace_file(const std::filesystem::path& path,
                  std::span<const std::span<const std::byte>> parts) {
  static std::atomic<unsigned> serial{0};
  const std::filesystem::path draft =
      path.parent_path() /
      (".ferrule-" + std::to_string(getpid()) + '-' + std::to_string(serial++) + ".tmp");
  Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0) throw_file_error("write");
  const bool written = std::ranges::all_of(parts, [&](auto part) { return write_all(file, part); });
  if (!written || !file.finish() || rename(draft.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    unlink(draft.c_str());
    throw_file_error("write", cause);
  }
}

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

TemporaryFolder::TemporaryFolder(const std::filesystem::path& parent) {
  std::string name = std::filesystem::absolute(parent / "ferrule-XXXXXX");
  if (mkdtemp(name.data()) == nullptr) {
    throw std::filesystem::filesystem_error("cannot create", name,
                                            {errno, std::generic_category()});
  }
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ferrule::platform

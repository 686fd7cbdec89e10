#include "platform/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <system_error>
#include <utility>

namespace ferrule::platform {
namespace {

/// macOS refuses to read or write 2 GiB in one call.
constexpr size_t kMostBytesPerCall = size_t{1} << 30;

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

#if defined(__APPLE__)
timespec last_write(const struct stat& status) { return status.st_mtimespec; }
#else
timespec last_write(const struct stat& status) { return status.st_mtim; }
#endif

#if defined(__EMSCRIPTEN__)
constexpr bool kMapsFiles = false;
#else
constexpr bool kMapsFiles = true;
#endif

bool write_all(const Descriptor& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        write(file.get(), bytes.data(), std::min(bytes.size(), kMostBytesPerCall));
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
  return true;
}

}  // namespace

struct InputFile::State {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit State(const char* path) : file(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (file.get() < 0 || fstat(file.get(), &status) != 0) throw_file_error("read");
  }

  Descriptor file;
  struct stat status{};
};

InputFile::InputFile(const std::filesystem::path& path)
    : state_(std::make_shared<const State>(path.c_str())) {
  const mode_t mode = state_->status.st_mode;
  if (!S_ISREG(mode)) {
    throw FileError("read",
                    S_ISDIR(mode) ? "it is a folder, not a file" : "it is not a regular file");
  }
  if (std::cmp_greater_equal(state_->status.st_size, PTRDIFF_MAX))
    throw FileError("read", "it is larger than this system can address");
}

size_t InputFile::size() const noexcept { return static_cast<size_t>(state_->status.st_size); }

bool InputFile::has_changed() const {
  const struct stat& then = state_->status;
  struct stat now{};
  if (fstat(state_->file.get(), &now) != 0) throw_file_error("read");
  return now.st_size != then.st_size || last_write(now).tv_sec != last_write(then).tv_sec ||
         last_write(now).tv_nsec != last_write(then).tv_nsec;
}

void InputFile::read(size_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        pread(state_->file.get(), bytes.data(), std::min(bytes.size(), kMostBytesPerCall),
              static_cast<off_t>(offset));
    if (count == 0) throw FileError("read", "it has changed since it was opened");
    if (count < 0 && errno != EINTR) throw_file_error("read");
    if (count < 0) continue;
    bytes = bytes.subspan(static_cast<size_t>(count));
    offset += static_cast<size_t>(count);
  }
}

std::shared_ptr<const std::byte> InputFile::map(size_t slack) const {
  if (!kMapsFiles) return read_into_pages(slack);
  // The file is mapped over a longer mapping of zeros, which gives it its slack.
  const size_t length = size() + slack;
  void* const start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw_file_error("map");
  std::shared_ptr<std::byte> pages(static_cast<std::byte*>(start),
                                   [length](std::byte* first) { munmap(first, length); });
  if (mmap(start, size(), PROT_READ, MAP_PRIVATE | MAP_FIXED, state_->file.get(), 0) ==
      MAP_FAILED) {
    throw_file_error("map");
  }
  return pages;
}

void evict_mapped_pages(std::span<const std::byte> range) noexcept {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = (page - reinterpret_cast<uintptr_t>(range.data()) % page) % page;
  if (!kMapsFiles || range.size() < lead + page) return;
  madvise(const_cast<std::byte*>(range.data()) + lead, (range.size() - lead) / page * page,
          MADV_DONTNEED);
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

TemporaryFolder::TemporaryFolder(const std::filesystem::path& parent) {
  std::string name = std::filesystem::absolute(parent / "ferrule-XXXXXX");
  if (mkdtemp(name.data()) == nullptr) {
    throw std::filesystem::filesystem_error("cannot create", name,
                                            {errno, std::generic_category()});
  }
  path_ = name;
}

}  // namespace ferrule::platform

#include "platform/file.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <random>

#include "platform/windows/system.h"

namespace ferrule::platform {
namespace {

constexpr size_t kPageBytes = 4096;
/// One call reads or writes less than 4 GiB.
constexpr size_t kMostBytesPerCall = size_t{1} << 30;

[[noreturn]] void throw_file_error(const char* action, DWORD cause = GetLastError()) {
  throw FileError(action, describe_error(cause));
}

BY_HANDLE_FILE_INFORMATION status_of(const Handle& file) {
  BY_HANDLE_FILE_INFORMATION status{};
  if (!GetFileInformationByHandle(file.get(), &status)) throw_file_error("read");
  return status;
}

size_t size_of(const BY_HANDLE_FILE_INFORMATION& status) {
  return size_t{status.nFileSizeHigh} << 32 | status.nFileSizeLow;
}

bool write_all(const Handle& file, std::span<const std::byte> bytes) {
  for (DWORD written = 0; !bytes.empty(); bytes = bytes.subspan(written)) {
    const auto count = static_cast<DWORD>(std::min(bytes.size(), kMostBytesPerCall));
    if (!WriteFile(file.get(), bytes.data(), count, &written, nullptr)) return false;
  }
  return true;
}

}  // namespace

struct InputFile::State {
  // Other programs may go on changing the file, as on other systems. The last flag opens a folder
  // too, so that it can be told from a file that may not be read.
  explicit State(const wchar_t* path)
      : file(CreateFileW(path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                         nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr)) {
    if (!file) throw_file_error("read");
    if (GetFileType(file.get()) != FILE_TYPE_DISK)
      throw FileError("read", "it is not a regular file");
    status = status_of(file);
  }

  Handle file;
  BY_HANDLE_FILE_INFORMATION status;
};

InputFile::InputFile(const std::filesystem::path& path)
    : state_(std::make_shared<const State>(path.c_str())) {
  if ((state_->status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0)
    throw FileError("read", "it is a folder, not a file");
}

size_t InputFile::size() const noexcept { return size_of(state_->status); }

bool InputFile::has_changed() const {
  const BY_HANDLE_FILE_INFORMATION now = status_of(state_->file);
  return size_of(now) != size() ||
         CompareFileTime(&now.ftLastWriteTime, &state_->status.ftLastWriteTime) != 0;
}

void InputFile::read(size_t offset, std::span<std::byte> bytes) const {
  for (DWORD count = 0; !bytes.empty(); bytes = bytes.subspan(count), offset += count) {
    OVERLAPPED position{};
    position.Offset = static_cast<DWORD>(offset);
    position.OffsetHigh = static_cast<DWORD>(offset >> 32);
    const auto wanted = static_cast<DWORD>(std::min(bytes.size(), kMostBytesPerCall));
    if (!ReadFile(state_->file.get(), bytes.data(), wanted, &count, &position) &&
        GetLastError() != ERROR_HANDLE_EOF) {
      throw_file_error("read");
    }
    if (count == 0) throw FileError("read", "it has changed since it was opened");
  }
}

std::shared_ptr<const std::byte> InputFile::map(size_t slack) const {
  // A view ends with the file's last page, and nothing can be placed right after it.
  if ((kPageBytes - size() % kPageBytes) % kPageBytes < slack) return read_into_pages(slack);
  const Handle mapping(
      CreateFileMappingW(state_->file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  const void* const view =
      mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size()) : nullptr;
  if (view == nullptr) throw_file_error("map");
  return {static_cast<const std::byte*>(view), UnmapViewOfFile};
}

void evict_mapped_pages(std::span<const std::byte> range) noexcept {
  // On pages that are not locked, this takes them out of the working set.
  VirtualUnlock(const_cast<std::byte*>(range.data()), range.size());
}

void replace_file(const std::filesystem::path& path,
                  std::span<const std::span<const std::byte>> parts) {
  static std::atomic<unsigned> serial{0};
  const std::filesystem::path draft =
      path.parent_path() / (".ferrule-" + std::to_string(GetCurrentProcessId()) + '-' +
                            std::to_string(serial++) + ".tmp");
  Handle file(CreateFileW(draft.c_str(), GENERIC_WRITE, 0, nullptr, CREATE_NEW, 0, nullptr));
  if (!file) throw_file_error("write");
  const bool written = std::ranges::all_of(parts, [&](auto part) { return write_all(file, part); });
  if (!written || !file.close() ||
      !MoveFileExW(draft.c_str(), path.c_str(), MOVEFILE_REPLACE_EXISTING)) {
    const DWORD cause = GetLastError();
    file.close();
    DeleteFileW(draft.c_str());
    throw_file_error("write", cause);
  }
}

// It inherits the rights of its parent, and Windows gives each user a temporary folder.
TemporaryFolder::TemporaryFolder(const std::filesystem::path& parent) {
  std::random_device random;
  do {
    path_ = std::filesystem::absolute(parent / ("ferrule-" + std::to_string(random())));
  } while (!std::filesystem::create_directory(path_));
}

}  // namespace ferrule::platform

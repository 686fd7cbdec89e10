#include "platform/memory.h"

#include <malloc.h>
#include <sys/mman.h>

#include <fstream>
#include <new>
#include <string>
#include <string_view>
#include <tuple>

namespace ferrule::platform {
namespace {

/// getrusage() will not do: its peak survives exec, so it can be that of the parent process.
size_t memory_status(std::string_view key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::stoull(line.substr(key.size())) * 1024;
  }
  return 0;
}

}  // namespace

std::shared_ptr<std::byte> map_huge_pages(size_t size) {
  const size_t length = size + kHugePageBytes;
  void* const mapping =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  void* start = mapping;
  size_t space = length;
  std::align(kHugePageBytes, size, start, space);
  madvise(start, size, MADV_HUGEPAGE);  // Only advice: ordinary pages work too.
  return {static_cast<std::byte*>(start), [=](std::byte*) { munmap(mapping, length); }};
}

void Pages::grow(size_t size) {
  // The system aligns a mapping to huge pages if its size is a multiple of theirs.
  const bool is_large = size >= 2 * kHugePageBytes && size < SIZE_MAX - kHugePageBytes;
  if (is_large) size = (size + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
  void* const block =
      block_ ? mremap(block_.get(), block_.get_deleter().size, size, MREMAP_MAYMOVE)
             : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
  if (is_large) madvise(block, size, MADV_HUGEPAGE);
  std::ignore = block_.release();
  block_ = {static_cast<std::byte*>(block), Unmap{size}};
}

void Pages::Unmap::operator()(std::byte* block) const noexcept { munmap(block, size); }

void return_large_blocks_promptly() {
#if defined(__GLIBC__)
  mallopt(M_MMAP_THRESHOLD, 256 << 10);
#endif
}

void return_free_memory() noexcept {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}

size_t resident_bytes() { return memory_status("VmRSS:"); }
size_t peak_resident_bytes() { return memory_status("VmHWM:"); }

}  // namespace ferrule::platform

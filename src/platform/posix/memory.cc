#include "platform/memory.h"

#include <sys/mman.h>

#if defined(__APPLE__)
#include <mach/mach.h>
#elif defined(__GLIBC__)
#include <malloc.h>
#endif

#include <fstream>
#include <new>
#include <string>
#include <string_view>
#include <tuple>

namespace ferrule::platform {
namespace {

#if defined(__APPLE__)
mach_task_basic_info task_status() {
  mach_task_basic_info status{};
  mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
  task_info(mach_task_self(), MACH_TASK_BASIC_INFO, reinterpret_cast<task_info_t>(&status), &count);
  return status;
}
#else
/// getrusage() will not do: its peak survives exec, so it can be that of the parent process.
size_t memory_status(std::string_view key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::stoul(line.substr(key.size())) * 1024;
  }
  return 0;
}
#endif

void* map_zeros(size_t size) {
  void* const block =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
  return block;
}

#if defined(__linux__)
/// Only advice: ordinary pages work too.
void ask_for_huge_pages(void* start, size_t size) { madvise(start, size, MADV_HUGEPAGE); }

void* replace_mapping(void* block, size_t size, size_t new_size) {
  void* const moved = mremap(block, size, new_size, MREMAP_MAYMOVE);
  if (moved == MAP_FAILED) throw std::bad_alloc();
  return moved;
}
#else
void ask_for_huge_pages(void* /*start*/, size_t /*size*/) {}

void* replace_mapping(void* block, size_t size, size_t new_size) {
  void* const fresh = map_zeros(new_size);
  munmap(block, size);
  return fresh;
}
#endif

}  // namespace

std::shared_ptr<std::byte> map_huge_pages(size_t size) {
  const size_t length = size + kHugePageBytes;
  void* const mapping = map_zeros(length);
  void* start = mapping;
  size_t space = length;
  std::align(kHugePageBytes, size, start, space);
  ask_for_huge_pages(start, size);
  return {static_cast<std::byte*>(start), [=](std::byte*) { munmap(mapping, length); }};
}

void Pages::grow(size_t size) {
  // The system aligns a mapping to huge pages if its size is a multiple of theirs.
  const bool is_large = size >= 2 * kHugePageBytes && size < SIZE_MAX - kHugePageBytes;
  if (is_large) size = (size + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
  void* const block =
      block_ ? replace_mapping(block_.get(), block_.get_deleter().size, size) : map_zeros(size);
  if (is_large) ask_for_huge_pages(block, size);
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

#if defined(__APPLE__)
size_t resident_bytes() { return task_status().resident_size; }
size_t peak_resident_bytes() { return task_status().resident_size_max; }
#else
size_t resident_bytes() { return memory_status("VmRSS:"); }
size_t peak_resident_bytes() { return memory_status("VmHWM:"); }
#endif

}  // namespace ferrule::platform

#include "platform/memory.h"

#include <new>

#include "platform/windows/system.h"

// clang-format off
#include <psapi.h>
// clang-format on

namespace ferrule::platform {
namespace {

std::byte* allocate_pages(size_t size) {
  void* const block = VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (block == nullptr) throw std::bad_alloc();
  return static_cast<std::byte*>(block);
}

PROCESS_MEMORY_COUNTERS memory_counters() {
  PROCESS_MEMORY_COUNTERS counters{};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof(counters));
  return counters;
}

}  // namespace

// Large pages take a privilege that users do not have.
std::shared_ptr<std::byte> map_huge_pages(size_t size) {
  size_t space = size + kHugePageBytes;
  std::byte* const block = allocate_pages(space);
  void* start = block;
  std::align(kHugePageBytes, size, start, space);
  return {static_cast<std::byte*>(start),
          [block](std::byte*) { VirtualFree(block, 0, MEM_RELEASE); }};
}

void Pages::grow(size_t size) { block_ = {allocate_pages(size), Unmap{size}}; }

void Pages::Unmap::operator()(std::byte* block) const noexcept {
  VirtualFree(block, 0, MEM_RELEASE);
}

// The system's heap does both by itself.
void return_large_blocks_promptly() {}
void return_free_memory() noexcept {}

size_t resident_bytes() { return memory_counters().WorkingSetSize; }
size_t peak_resident_bytes() { return memory_counters().PeakWorkingSetSize; }

}  // namespace ferrule::platform

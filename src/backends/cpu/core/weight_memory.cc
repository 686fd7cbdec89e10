#include "backends/cpu/core/weight_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "base/aligned_buffer.h"
#include "base/arithmetic.h"

namespace ferrule::cpu {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
/// Pages cost nothing until they are written, so a mapping can be generous.
constexpr size_t kSmallestMapping = 16 * kHugePage;
/// A model with fewer weights than this would leave most of a huge page unused.
constexpr size_t kBytesBeforeHugePages = kHugePage / 2;

WeightBuffer map_huge_pages(size_t size) {
  const size_t length = size + kHugePage;
  void* const mapping =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  void* start = mapping;
  size_t space = length;
  std::align(kHugePage, size, start, space);
  madvise(start, size, MADV_HUGEPAGE);  // Only advice: ordinary pages work too.
  return {{static_cast<std::byte*>(start), [=](std::byte*) { munmap(mapping, length); }}, size};
}

}  // namespace

WeightBuffer WeightMemory::allocate(size_t size) {
  const size_t padded = round_up(size + kReadSlack, kAlignment);
  total_ += padded;
  if (total_ < kBytesBeforeHugePages) {
    const auto buffer = std::make_shared<AlignedBuffer>(size);
    return {{buffer, buffer->data()}, size};
  }
  if (free_.size < padded)
    free_ = map_huge_pages(std::max(round_up(padded, kHugePage), kSmallestMapping));
  WeightBuffer taken{free_.bytes, size};
  free_ = {{free_.bytes, free_.data() + padded}, free_.size - padded};
  return taken;
}

}  // namespace ferrule::cpu

#include "backends/cpu/core/weight_memory.h"

#include <algorithm>
#include <utility>

#include "base/aligned_buffer.h"
#include "base/arithmetic.h"
#include "platform/memory.h"

namespace ferrule::cpu {
namespace {

using platform::kHugePageBytes;

/// Bounds how many weights are resident in both forms while a plan is made.
constexpr size_t kBytesBetweenReturns = size_t{4} << 20;
/// Pages cost nothing until they are written, so a mapping can be generous.
constexpr size_t kSmallestMapping = 16 * kHugePageBytes;
/// A model with fewer weights than this would leave most of a huge page unused.
constexpr size_t kBytesBeforeHugePages = kHugePageBytes / 2;

}  // namespace

WeightBuffer WeightMemory::allocate(size_t size) {
  MemoryAccount::Charge charge = account_.charge(size);
  const auto held = std::make_shared<std::pair<WeightBuffer, MemoryAccount::Charge>>(
      take(size), std::move(charge));
  return {{held, held->first.data()}, size};
}

WeightBuffer WeightMemory::take(size_t size) {
  const size_t padded = round_up(size + kReadSlack, kAlignment);
  total_ += padded;
  if (total_ < kBytesBeforeHugePages) {
    const auto buffer = std::make_shared<AlignedBuffer>(size);
    return {{buffer, buffer->data()}, size};
  }
  // The unpacked forms of earlier weights have been freed by now.
  if (total_ % kBytesBetweenReturns < padded) platform::return_free_memory();
  if (free_.size < padded) {
    const size_t length = std::max(round_up(padded, kHugePageBytes), kSmallestMapping);
    free_ = {platform::map_huge_pages(length), length};
  }
  WeightBuffer taken{free_.bytes, size};
  free_ = {{free_.bytes, free_.data() + padded}, free_.size - padded};
  return taken;
}

}  // namespace ferrule::cpu

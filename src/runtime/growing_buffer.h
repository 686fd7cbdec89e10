#pragma once

#include <algorithm>
#include <cstddef>

#include "base/aligned_buffer.h"
#include "base/memory_account.h"

namespace ferrule {

/// Memory for calls of changing sizes. It grows by doubling, so that a stream of ever longer inputs
/// seldom has to touch fresh pages. Pages that no call reaches cost nothing.
class GrowingBuffer {
 public:
  /// Makes room for `bytes`, and may lose the contents. A null `account` sets no limit.
  std::byte* reserve(size_t bytes, const MemoryAccount* account) {
    if (memory_.data() != nullptr && memory_.size() >= bytes) return memory_.data();
    if (account == nullptr || !account->has_limit()) bytes = std::max(bytes, 2 * memory_.size());
    *this = {};  // Freed first, so that the old and the new memory are never held together.
    if (account != nullptr) charge_ = account->charge(bytes);
    memory_ = AlignedBuffer(bytes);
    return memory_.data();
  }

  size_t capacity() const noexcept { return memory_.size(); }

 private:
  MemoryAccount::Charge charge_;
  AlignedBuffer memory_;
};

}  // namespace ferrule

#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "base/aligned_buffer.h"
#include "base/memory_account.h"
#include "platform/memory.h"

namespace ferrule {

/// Memory for calls of changing sizes, aligned and padded as an AlignedBuffer is.
class GrowingBuffer {
 public:
  /// Makes room for `bytes`, and may lose the contents. A null `account` sets no limit.
  std::byte* reserve(size_t bytes, const MemoryAccount* account) {
    if (data() == nullptr || capacity_ < bytes) grow(bytes, account);
    return data();
  }

  size_t capacity() const noexcept { return capacity_; }

 private:
  std::byte* data() noexcept { return large_.data() != nullptr ? large_.data() : small_.data(); }

  void grow(size_t bytes, const MemoryAccount* account) {
    constexpr size_t kSmallestInPages = 1 << 20;
    if (account == nullptr || !account->has_limit()) bytes = std::max(bytes, 2 * capacity_);
    // If the rest throws, this leaves the buffer empty.
    platform::Pages pages = std::move(large_);
    *this = {};
    if (account != nullptr) charge_ = account->charge(bytes);
    if (bytes < kSmallestInPages) {
      small_ = AlignedBuffer(bytes);
    } else {
      pages.grow(std::max(bytes, bytes + kReadSlack));
      large_ = std::move(pages);
    }
    capacity_ = bytes;
  }

  MemoryAccount::Charge charge_;
  AlignedBuffer small_;
  platform::Pages large_;
  size_t capacity_ = 0;
};

}  // namespace ferrule

#pragma once

#include <cstddef>
#include <memory>

namespace ferrule {

/// A cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

/// Kernels may read, and never write, this far past the end of a tensor. It spares them a slow
/// partial load at the end of every row. All memory that reaches a kernel has this slack.
inline constexpr size_t kReadSlack = 64;

/// a + b. Throws `over_limit` if no block of memory could be that large, as happens with 32 bits.
size_t add_sizes(size_t a, size_t b);

/// Zeroed memory, aligned to kAlignment and followed by kReadSlack readable bytes.
class AlignedBuffer {
 public:
  AlignedBuffer() = default;
  explicit AlignedBuffer(size_t size);

  size_t size() const noexcept { return size_; }
  std::byte* data() noexcept { return data_; }
  const std::byte* data() const noexcept { return data_; }

  template <typename T>
  T* as() noexcept {
    return reinterpret_cast<T*>(data_);
  }
  template <typename T>
  const T* as() const noexcept {
    return reinterpret_cast<const T*>(data_);
  }

 private:
  struct Free {
    void operator()(void* allocation) const noexcept;
  };

  std::unique_ptr<void, Free> allocation_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace ferrule

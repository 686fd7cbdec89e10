// Pages of memory, and this process's use of memory.
#pragma once

#include <cstddef>
#include <memory>

namespace ferrule::platform {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

/// Zeroed memory that starts at a multiple of kHugePageBytes, in huge pages where the system has
/// them. A page costs nothing until it is written. Throws std::bad_alloc.
std::shared_ptr<std::byte> map_huge_pages(size_t size);

/// Whole pages, straight from the system. A page costs nothing until it is written.
class Pages {
 public:
  /// May move the block and lose its contents, but on Linux keeps the pages that it has, since the
  /// first touch of a page can cost more than a layer spends on filling it. Throws std::bad_alloc.
  void grow(size_t size);
  std::byte* data() const noexcept { return block_.get(); }

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* block) const noexcept;
  };

  std::unique_ptr<std::byte, Unmap> block_;
};

/// From now on, a large block that is freed goes straight back to the system. Left to itself, glibc
/// soon keeps such blocks in its heap, and the holes between them too.
void return_large_blocks_promptly();

/// Gives the system back the pages of freed blocks that the allocator still holds.
void return_free_memory() noexcept;

/// This process's resident memory, now and at its highest; 0 where the system does not say.
size_t resident_bytes();
size_t peak_resident_bytes();

}  // namespace ferrule::platform

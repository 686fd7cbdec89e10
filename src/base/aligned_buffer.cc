#include "base/aligned_buffer.h"

#include <cstdlib>
#include <new>

namespace ferrule {

// calloc, unlike aligned_alloc with memset, leaves fresh pages untouched until they are used.
AlignedBuffer::AlignedBuffer(size_t size) : size_(size) {
  size_t space = size + kReadSlack + kAlignment;
  allocation_.reset(space > size ? std::calloc(space, 1) : nullptr);
  if (!allocation_) throw std::bad_alloc();
  void* start = allocation_.get();
  data_ = static_cast<std::byte*>(std::align(kAlignment, size + kReadSlack, start, space));
}

void AlignedBuffer::Free::operator()(void* allocation) const noexcept { std::free(allocation); }

}  // namespace ferrule

#include "base/aligned_buffer.h"

#include <cstdint>
#include <cstdlib>
#include <new>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace ferrule {

size_t add_sizes(size_t a, size_t b) {
  const std::optional<size_t> sum = checked_add(a, b);
  if (!sum || *sum > PTRDIFF_MAX)
    fail(ErrorCode::over_limit, "the model needs more memory than this system can address");
  return *sum;
}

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

#pragma once

#include <cstddef>

namespace ferrule::testing {

/// While this object exists, its thread's allocation of the given number, counted from 0, fails.
///
/// The linker sends the calls of calloc and operator new in the program's own code here, which
/// leaves the allocator to the C library or a sanitizer.
class FailingAllocation {
 public:
  explicit FailingAllocation(size_t number) noexcept;
  FailingAllocation(const FailingAllocation&) = delete;
  FailingAllocation& operator=(const FailingAllocation&) = delete;
  ~FailingAllocation();

  bool has_failed() const noexcept { return count_ > number_; }
  /// Counts an allocation, and says whether it is the one to fail.
  bool refuses() noexcept { return count_++ == number_; }

 private:
  size_t number_;
  size_t count_ = 0;
};

}  // namespace ferrule::testing

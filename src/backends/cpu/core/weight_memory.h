#pragma once

#include <cstddef>
#include <memory>

#include "base/memory_account.h"

namespace ferrule::cpu {

/// Zeroed, aligned memory for packed weights, followed by kReadSlack readable bytes.
struct WeightBuffer {
  std::shared_ptr<std::byte> bytes;
  size_t size = 0;

  std::byte* data() const noexcept { return bytes.get(); }
};

/// Lays the weights of a large model end to end in huge pages, where the system has them. Page
/// faults are most of the time that packing takes, and every run walks through all the weights.
class WeightMemory {
 public:
  /// `max_bytes` bounds the buffers that exist at one time; 0 for no limit.
  explicit WeightMemory(size_t max_bytes = 0) : account_(max_bytes) {}

  WeightBuffer allocate(size_t size);

 private:
  WeightBuffer take(size_t size);

  MemoryAccount account_;
  size_t total_ = 0;
  /// What is left of the newest mapping, which lives as long as a buffer in it.
  WeightBuffer free_;
};

}  // namespace ferrule::cpu

#pragma once

#include <cstddef>
#include <memory>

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
  WeightBuffer allocate(size_t size);

 private:
  size_t total_ = 0;
  /// What is left of the newest mapping, which lives as long as a buffer in it.
  WeightBuffer free_;
};

}  // namespace ferrule::cpu

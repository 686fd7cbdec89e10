// Assigns each tensor and temporary of a Batch an offset in the buffers of a run.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "backends/vulkan/work.h"

namespace ferrule::vulkan {

/// The buffers that each run needs for itself.
enum class Region : uint8_t { arena, upload, download };

struct Place {
  Region region = Region::arena;
  size_t offset = 0;
  /// In bytes, rounded up to the alignment of a binding.
  size_t size = 0;
  int format = kWord;
};

/// Where an input or an output lies for the host and for the shaders. The two places are the same
/// on unified memory.
struct Transfer {
  Place host;
  Place device;
  size_t bytes = 0;
};

/// Where the values of a batch lie.
struct Layout {
  /// By Operand::value.
  std::unordered_map<int64_t, Place> places;
  std::vector<Transfer> inputs;
  std::vector<Transfer> outputs;
  /// Their records are among the downloads, where shaders write them directly.
  std::vector<Fault> faults;
  /// By Region.
  std::array<size_t, 3> sizes{};
};

/// With `unified` memory, shaders work directly on what the host writes and reads. Otherwise inputs
/// and outputs lie in the arena too, and are copied.
Layout lay_out(const Batch& batch, bool unified);

}  // namespace ferrule::vulkan

// Packs blocks with known lifetimes into one buffer, the arena.
#pragma once

#include <cstddef>
#include <span>

namespace ferrule {

/// A part of the arena that is in use from step `first` to step `last`, both included.
struct ArenaBlock {
  size_t size = 0;
  size_t first = 0;
  size_t last = 0;
  size_t offset = 0;
};

/// The most bytes that are in use during one step.
size_t peak_live_bytes(std::span<const ArenaBlock> blocks);

/// Gives each block an aligned offset, so that blocks in use together do not overlap, and returns
/// the size of the arena.
size_t assign_offsets(std::span<ArenaBlock> blocks);

}  // namespace ferrule

// Decides where each tensor of a plan lies, so that tensors that are not live together share
// memory.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "graph/symbolic/symbols.h"

namespace ferrule {

struct Plan;

/// A tensor lies at an offset in a *root*: a block of the arena, or an external tensor. Which block
/// lies above which is decided once, for the example. Other sizes then only move the blocks.
struct MemoryPlan {
  struct Block {
    Dim size;
    /// The earlier blocks that it lies on top of.
    std::vector<size_t> below;
  };
  struct Placement {
    /// Counts through `blocks`, and then through `externals`.
    size_t root = 0;
    Dim offset;
  };

  std::vector<Block> blocks;
  /// Plan::cached, then the plan's inputs and outputs that are not dynamic.
  std::vector<TensorId> externals;
  /// By TensorId, for each tensor that a step reads or writes, unless it is constant or dynamic.
  std::vector<Placement> placements;

  /// For the example: the size of the arena, and the most bytes that it holds at one time.
  size_t arena_bytes = 0;
  size_t live_bytes = 0;

  /// Sets the offset of each block for the sizes of a call, and returns the size of the arena.
  size_t stack(SymbolValues values, std::span<size_t> offsets) const noexcept;
};

/// For a plan that has its steps, inputs and outputs.
MemoryPlan place_tensors(const Plan& plan);

}  // namespace ferrule

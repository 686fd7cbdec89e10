// Runs one step outside its plan, in memory that exposes stray reads and writes.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "diff/core/live_tensors.h"

namespace ferrule::verify {

/// Fills memory that a kernel must not read. It is a NaN in every float type.
inline constexpr std::byte kPoison{0xFF};

struct IsolatedRun {
  std::vector<Tensor> outputs;
  /// Whether the kernel wrote to an input, or outside its outputs and its scratch.
  bool wrote_out_of_bounds = false;
};

/// Calls the kernel of `step` on one thread, with its inputs from `values`. Every operand gets
/// memory of its own between guard bytes, and the outputs start as poison. Throws when a device
/// fails.
IsolatedRun run_alone(const Step& step, const LiveTensors& values,
                      std::byte scratch_fill = kPoison);

}  // namespace ferrule::verify

#pragma once

#include "diff/core/comparison.h"

namespace ferrule::verify {

/// Whether the twin holds its numbers in other types, and so is meant to differ.
bool is_lossy(const Module& original, const Module& twin);

/// On the reference, with the original's input shapes wherever that was resized or the twin leaves
/// them free.
Program compile_twin(const Comparison& comparison);

}  // namespace ferrule::verify

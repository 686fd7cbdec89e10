#pragma once

#include <cstddef>
#include <vector>

#include "ferrule/bench.h"
#include "ferrule/execution.h"

namespace ferrule {

/// Times each step over `runs` whole runs, so that the caches are as they are in real use. The
/// execution must have its inputs, and keep no tensors.
std::vector<StepProfile> profile_steps(Execution& execution, size_t runs);

}  // namespace ferrule

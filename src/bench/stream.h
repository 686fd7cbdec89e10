#pragma once

#include <span>
#include <vector>

#include "ferrule/bench.h"
#include "ferrule/execution.h"

namespace ferrule {

/// Runs each of `calls` twice, so that the second run shows what its new shapes cost the first.
StreamTiming time_stream(Execution& execution, std::span<const std::vector<Tensor>> calls);

}  // namespace ferrule

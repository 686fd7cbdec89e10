#pragma once

#include "backends/backend.h"

namespace ferrule::cpu {

/// Whether the step multiplies floats, which subnormal ones can slow a hundredfold, and has no node
/// whose result would move by more than a subnormal amount if they were zero.
bool should_flush_subnormals(const Graph& graph, const Step& step);

}  // namespace ferrule::cpu

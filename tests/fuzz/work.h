#pragma once

#include <cstddef>

#include "graph/graph.h"

namespace ferrule::fuzzing {

/// Roughly the arithmetic in one pass over `graph`, in multiply-accumulates. Nodes with a result
/// of over `max_memory` bytes do not count: they must be refused before they start.
double work_in(const Graph& graph, size_t max_memory);

}  // namespace ferrule::fuzzing

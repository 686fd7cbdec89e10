#pragma once

#include "graph/graph.h"

namespace ferrule {

/// For a tensor whose value is known before a run: throws `unsupported` unless every operator that
/// depends on it would use another value, were the caller to feed one. `graph` has nothing folded.
void check_replaceable(const Module& module, const Graph& graph, TensorId tensor);

}  // namespace ferrule

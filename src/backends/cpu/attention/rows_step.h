#pragma once

#include "graph/graph.h"

namespace ferrule::cpu {

/// Whether `node` is a float Softmax, a LogSoftmax, or a Reduce over the last axis. The makers of
/// other softmaxes and reductions leave such nodes to rows_step.
bool works_on_rows(const Graph& graph, const Node& node);

}  // namespace ferrule::cpu

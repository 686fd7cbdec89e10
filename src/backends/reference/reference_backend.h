#pragma once

#include <memory>

#include "backends/backend.h"

namespace ferrule {

/// Runs each node's own evaluate(), one node a step, on one thread.
std::unique_ptr<Backend> make_reference_backend();

/// The reference backend's step for one node.
Step make_reference_step(const Graph& graph, NodeId id);

}  // namespace ferrule

#pragma once

#include <memory>

#include "backends/backend.h"

namespace ferrule {

/// A kernel whose results come from the reference's own code, in whichever backend. Comparing it
/// with the reference shows nothing of its arithmetic.
class ReferenceCode : public Kernel {};

/// Runs each node's own evaluate(), one node a step, on one thread.
std::unique_ptr<Backend> make_reference_backend();

/// Runs the node's own evaluate() on all its operands.
std::shared_ptr<const Kernel> make_reference_kernel(const Shapes& shapes, const Node& node);
/// The reference backend's step for one node.
Step make_reference_step(const Graph& graph, NodeId id);

}  // namespace ferrule

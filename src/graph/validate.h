#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace ferrule {

/// Checks every graph (indices, constants, quantization, order, each node's operands) and replaces
/// the declared shapes of results by inferred ones. Throws `invalid_model` at the first fault, and
/// returns the operators that are valid but cannot run.
std::vector<UnsupportedOperator> validate(Module& module);

/// Infers the shapes of a validated graph again, after those of its inputs changed. Throws, naming
/// the operator, when they do not fit.
void infer_shapes(Graph& graph);

/// Throws one `unsupported` error that lists `operators`, unless there are none.
void refuse_unsupported(std::span<const UnsupportedOperator> operators);

}  // namespace ferrule

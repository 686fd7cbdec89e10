#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "ferrule/model.h"
#include "graph/graph.h"

namespace ferrule {

/// The graph that a set of compile options selects, with their shapes.
struct Specialization {
  size_t graph_index = 0;
  std::shared_ptr<const Graph> graph;
  /// Named and ordered as in the chosen signature, if any.
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
};

/// `graph` may point into `model` without owning it.
Specialization specialize(const Model& model, const CompileOptions& options);

}  // namespace ferrule

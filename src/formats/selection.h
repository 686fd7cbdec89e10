#pragma once

#include <map>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace ferrule {

/// What a cut takes from a graph, whatever the file format.
struct Selection {
  /// The file's operator numbers, in order.
  std::vector<int> operators;
  std::vector<TensorId> inputs;
  /// For each input. That of a dynamic tensor is a guess until the caller sets it.
  std::vector<Shape> input_shapes;
  std::vector<TensorId> outputs;
  /// What earlier operators made of the shapes of tensors outside the cut. They become constants.
  std::map<TensorId, Tensor> measured_shapes;
};

/// Chooses as formats/extract.h describes. `subgraphs` are the module's graphs, if `graph` calls
/// any.
Selection select_operators(const Graph& graph, int begin, int end, std::span<const TensorId> extra,
                           std::span<const Graph> subgraphs = {});

}  // namespace ferrule

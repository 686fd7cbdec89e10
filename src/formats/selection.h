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
  std::vector<TensorId> outputs;
  /// The shapes of tensors outside the cut, which earlier operators measured. They become
  /// constants.
  std::map<TensorId, Tensor> measured_shapes;
};

/// Chooses as formats/cut.h describes.
Selection select_operators(const Graph& graph, int begin, int end, std::span<const TensorId> extra);

/// Whether a file of its own could hold the node: it has static shapes, and needs no other graph
/// and no resource.
bool can_cut(const Graph& graph, const Node& node);

}  // namespace ferrule

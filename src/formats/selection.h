#pragma once

#include <map>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace ferrule {

/// The part of a graph that goes into a submodel, whatever the file format.
struct Selection {
  /// The file's operator numbers, in order.
  std::vector<int> operators;
  std::vector<TensorId> inputs;
  /// One for each input. The shape of a dynamic tensor is a guess until the caller sets it.
  std::vector<Shape> input_shapes;
  std::vector<TensorId> outputs;
  /// The values that earlier operators computed from the shapes of tensors outside the submodel.
  /// They become constants in it.
  std::map<TensorId, Tensor> measured_shapes;
};

/// Selects operators [begin, end) and what they need, as extract_operators() in formats/extract.h
/// describes. `subgraphs` are the module's graphs, if `graph` calls any.
///
/// The selection is not cut at the tensors `inner`: it brings along their producers where it needs
/// them, leaves those out where it does not, and returns only the ones that are in `extra`.
Selection select_operators(const Graph& graph, int begin, int end, std::span<const TensorId> extra,
                           std::span<const Graph> subgraphs = {},
                           std::span<const TensorId> inner = {});

}  // namespace ferrule

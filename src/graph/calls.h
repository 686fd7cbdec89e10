// Checks and shape inference for the nodes that run subgraphs: If, While, Call and CallOnce.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace ferrule {

/// How deep subgraphs may call each other. Converters nest a handful.
inline constexpr size_t kMaxNesting = 32;

/// The graphs that `node` may run.
std::vector<size_t> called_graphs(const Node& node);

/// The graphs that the main graph and the signatures can reach, each after the subgraphs that it
/// runs. Throws for operands that do not match a subgraph's, for recursion, and for nesting deeper
/// than kMaxNesting.
std::vector<size_t> order_graphs(const Module& module);

/// Infers the output shapes of nodes that run subgraphs, where those shapes do not depend on the
/// branch taken or on the number of iterations.
class CallShapes {
 public:
  explicit CallShapes(const Module& module);

  /// The output shapes of `node`, or nothing when they are known only at run time. `first_input` is
  /// the value of input 0, or null if that is not known.
  std::optional<std::vector<Shape>> of(const Graph& caller, const Node& node,
                                       const Tensor* first_input);

 private:
  /// The output shapes of subgraph `graph` for these input shapes; nothing if they cannot be
  /// inferred.
  std::optional<std::vector<Shape>> through(size_t graph, const std::vector<Shape>& inputs);

  const Module& module_;
  /// How many more nodes and tensors inference may visit. Nested subgraphs could otherwise take
  /// exponential time.
  int64_t visits_left_;
};

}  // namespace ferrule

// Nodes that run other graphs of the module.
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

/// The graphs that the main one and the signatures can reach, each after those that it calls.
/// Throws at a call that does not fit its graph, at recursion, and past kMaxNesting.
std::vector<size_t> order_graphs(const Module& module);

/// Works out the shapes that calls give, where they are the same whichever way the run goes.
class CallShapes {
 public:
  explicit CallShapes(const Module& module);

  /// Nothing when only the run can tell. `first_input` is null unless its value is known.
  std::optional<std::vector<Shape>> of(const Graph& caller, const Node& node,
                                       const Tensor* first_input);

 private:
  std::optional<std::vector<Shape>> through(size_t graph, const std::vector<Shape>& inputs);

  const Module& module_;
  /// Nodes that may yet be visited. Nested calls could otherwise take exponential time.
  int64_t budget_;
};

}  // namespace ferrule

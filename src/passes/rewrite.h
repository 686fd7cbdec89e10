// The graph rewrites that suit every backend. They see the graph of one plan, so nothing is merged
// across a point where the caller stops the run.
//
// A pass never changes what a tensor holds, beyond roundings. It adds tensors and computes the
// wanted ones another way, and nodes that nothing needs are then left out of the plan. So the
// caller can still keep any tensor of the file, in the file's own layout.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "passes/derived_constants.h"

namespace ferrule {

/// The nodes that a graph's outputs depend on, or that have effects of their own.
struct LiveNodes {
  /// The tensors `kept` count as outputs too.
  explicit LiveNodes(const Graph& graph, std::span<const TensorId> kept = {});

  std::vector<NodeId> nodes;
  /// By TensorId, 1 for each output.
  std::vector<int32_t> survives;
  /// By TensorId, `survives` plus the number of reads by `nodes`.
  std::vector<int32_t> uses;
};

/// Runs all the passes on a graph whose constants are already folded.
///
/// No pass merges the nodes of an operator in `apart` with those of another. The caller has
/// assigned each of these a backend or kept it in fp32, and a merged node could not honour that.
void rewrite(Graph& graph, const std::set<int>& apart, DerivedConstants& derived);

/// Whether rewrite() may spread the node's sums over several nodes.
bool may_split_sums(const Graph& graph, const Node& node);

}  // namespace ferrule

// The graph rewrites that suit every backend. They are made for one plan and stay within its range
// of operators, so nothing is merged across a point where the caller stops the run.
//
// A pass never changes what a tensor holds. It adds tensors and computes the wanted ones another
// way, and nodes that nothing needs are then left out of the plan. So the caller can still keep any
// tensor of the file, in the file's own layout.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace ferrule {

/// What a plan computes.
struct OperatorRange {
  /// The file's operators [begin, end).
  int begin = 0;
  int end = 0;
  /// Tensors that are wanted besides the outputs and those that later operators read.
  std::span<const TensorId> keep;
  /// The numbers of the operators that must be kept apart: no pass may merge their nodes with those
  /// of another operator. The caller has assigned each a backend or kept it in fp32, and a merged
  /// node could not honour that.
  std::set<int> apart;
};

/// The nodes of a range whose results are wanted.
struct LiveNodes {
  LiveNodes(const Graph& graph, const OperatorRange& range);

  std::vector<NodeId> nodes;
  /// By TensorId, 1 for each tensor that outlives the range.
  std::vector<int32_t> survives;
  /// By TensorId, `survives` plus the number of reads by `nodes`.
  std::vector<int32_t> uses;
};

/// A cache of the constants that passes have computed from other constants, keyed by method and
/// sources; see Rewriter::derive(). Plans share these constants, and so also the packed forms that
/// a backend has made of them.
using DerivedConstants = std::map<std::pair<std::vector<int64_t>, std::vector<const Tensor*>>,
                                  std::weak_ptr<const Tensor>>;

/// Runs all the passes on a graph whose constants are already folded. Returns `graph` itself when
/// no pass changes it.
std::shared_ptr<const Graph> rewrite(std::shared_ptr<const Graph> graph, const OperatorRange& range,
                                     DerivedConstants& derived);

/// Whether rewrite() may spread the op's sums over several nodes.
bool may_split_sums(const Op& op);

}  // namespace ferrule

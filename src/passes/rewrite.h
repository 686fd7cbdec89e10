// The rewrites that suit every backend. They are made for one plan, and look no further than its
// range of operators, so a stop is a barrier to them.
//
// A pass never changes what a tensor holds. It adds tensors and computes the wanted ones by another
// way, and the nodes that nothing needs any more fall away. So every tensor of the file can still
// be kept, in the file's own layout.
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
  /// Operators that the caller has given settings of their own, and that are merged with no other.
  std::set<int> apart;
};

/// The nodes of a range whose results are wanted.
struct LiveNodes {
  LiveNodes(const Graph& graph, const OperatorRange& range);

  std::vector<NodeId> nodes;
  /// By TensorId, 1 for each tensor that outlives the range.
  std::vector<int32_t> survives;
  /// That, plus how often `nodes` read it.
  std::vector<int32_t> uses;
};

/// The constants that passes have computed from others, by method and sources. Plans share them,
/// and with them the forms that a backend has packed.
using DerivedConstants = std::map<std::pair<std::vector<int64_t>, std::vector<const Tensor*>>,
                                  std::weak_ptr<const Tensor>>;

/// For a graph whose constants are folded. Returns `graph` itself when there is nothing to gain.
std::shared_ptr<const Graph> rewrite(std::shared_ptr<const Graph> graph, const OperatorRange& range,
                                     DerivedConstants& derived);

/// Whether rewrite() may spread the operator's sums over several nodes.
bool may_split_sums(const Op& op);

}  // namespace ferrule

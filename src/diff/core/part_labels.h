// Traces where the elements of a tensor come from, back through the nodes that join and move them.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace ferrule::verify {

/// Elements with the same label were computed together.
struct Labels {
  /// The results of a logistic function, and products of those: each is from 0 to 1 by itself.
  static constexpr int32_t kScores = 0;
  /// The results of a softmax.
  static constexpr int32_t kDistribution = 1;

  /// The label of every element, when `each` is empty.
  int32_t all = 0;
  std::vector<int32_t> each;

  bool has(int32_t label) const;
};

class Labeller {
 public:
  /// The graph must outlive this. Labels follow only nodes whose other operands are constants.
  explicit Labeller(const Graph& graph);

  Labels operator()(TensorId id) const;

 private:
  const Graph& graph_;
  /// By TensorId; null for an input or a constant.
  std::vector<const Node*> producers_;
};

}  // namespace ferrule::verify

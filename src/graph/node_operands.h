#pragma once

#include <span>
#include <vector>

#include "ferrule/error.h"
#include "ferrule/tensor.h"
#include "graph/graph.h"
#include "ops/core/context.h"

namespace ferrule {

/// A node's Operands, with the arrays that they point to. It must not outlive the graph.
class NodeOperands {
 public:
  NodeOperands(const Graph& graph, const Node& node);

  Operands view() const noexcept { return {inputs_, outputs_}; }

 private:
  std::vector<const TensorInfo*> inputs_;
  std::vector<const TensorInfo*> outputs_;
};

/// The reference results of `node`, in new tensors. `inputs` holds null for an omitted input.
std::vector<Tensor> evaluate_node(const Graph& graph, const Node& node,
                                  std::span<const Tensor* const> inputs);

/// The error for a step of operator `source_op` that ended with `status`.
Error data_error(const Graph& graph, int source_op, const Status& status);

}  // namespace ferrule

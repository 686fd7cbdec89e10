// Running one node on whole tensors, whatever their shapes turn out to be.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"
#include "graph/node_operands.h"
#include "ops/core/host.h"

namespace ferrule {

/// Whether the node has an operand whose shape is known only at run time.
bool is_dynamic(const Graph& graph, const Node& node) noexcept;

/// Whether the runtime must run the node itself, because no backend can take it as part of a plan.
inline bool runs_on_host(const Graph& graph, const Node& node) noexcept {
  return node.op.needs_host() || is_dynamic(graph, node);
}

/// Whether `id` is neither TensorId::none nor a constant.
bool is_computed(const Graph& graph, TensorId id) noexcept;
/// A node with its output shapes inferred from the inputs of one run. Its op must not need a host.
class FittedNode {
 public:
  /// Infers the outputs' shapes. The arguments must outlive this.
  FittedNode(const Graph& graph, const Node& node, std::span<const Value> inputs);

  Operands operands() const noexcept { return {input_infos_, output_infos_}; }
  /// Computes the outputs with the op's reference implementation.
  void compute(Host& host, std::span<Value> outputs) const;

 private:
  const Graph& graph_;
  const Node& node_;
  std::span<const Value> inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<const TensorInfo*> input_infos_;
  std::vector<const TensorInfo*> output_infos_;
};

/// Runs a node that needs a host, and checks its results against the types and shapes that the
/// graph declares.
void run_host_node(const Shapes& shapes, const Node& node, HostContext context);

}  // namespace ferrule

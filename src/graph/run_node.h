// Running one node on whole tensors, whatever their shapes turn out to be.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"
#include "ops/core/host.h"

namespace ferrule {

/// Whether the node has an operand whose shape only the run can tell.
bool is_dynamic(const Graph& graph, const Node& node) noexcept;

/// Whether no backend can take the node as part of a plan.
inline bool runs_on_host(const Graph& graph, const Node& node) noexcept {
  return node.op.needs_host() || is_dynamic(graph, node);
}

/// Whether `id` is there and is not a constant.
bool is_computed(const Graph& graph, TensorId id) noexcept;
/// A graph of just `node`, which takes those of its inputs that are computed.
std::shared_ptr<const Graph> isolate(const Graph& graph, const Node& node);

/// A node that does not need a host, fitted to the inputs that it really has.
class FittedNode {
 public:
  /// Infers the outputs' shapes. The arguments must outlive this.
  FittedNode(const Graph& graph, const Node& node, std::span<const Value> inputs);

  Operands operands() const noexcept { return {input_infos_, output_infos_}; }
  /// Whether an input holds plain integers that are computed, as a shape or an index would be.
  bool may_read_values() const noexcept;
  /// Gives the reference's results.
  void compute(Host& host, std::span<Value> outputs) const;

 private:
  const Graph& graph_;
  const Node& node_;
  std::span<const Value> inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<const TensorInfo*> input_infos_;
  std::vector<const TensorInfo*> output_infos_;
};

/// Runs a node that needs a host, and holds its results to what the graph declares.
void run_host_node(const Graph& graph, const Node& node, HostContext context);

}  // namespace ferrule

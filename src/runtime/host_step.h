#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "graph/graph.h"
#include "ops/core/host.h"

namespace ferrule {

class SubgraphRunner;
class ExecutionHost;

/// Runs a step that has no kernel, and holds one execution's state for it. Its node either needs
/// the ExecutionHost (it calls subgraphs, keeps state or runs a user's code) or is dynamic: it has
/// an operand whose shape is known only during the run. Dynamic tensors are allocated one by one,
/// outside the arena.
///
/// A dynamic node runs on the reference, or, if it has enough work, is planned for its actual
/// shapes as a one-node graph.
class HostStep {
 public:
  /// `expiring` are the dynamic tensors that nothing needs after this step.
  HostStep(const Graph& graph, const Node& node, std::vector<TensorId> expiring);
  ~HostStep();

  /// `dynamic` holds the values of the plan's dynamic tensors, by TensorId.
  void run(ExecutionHost& host, const StepContext& context, std::span<Value> dynamic);

 private:
  void gather_inputs(const StepContext& context, std::span<const Value> dynamic);
  void compute(ExecutionHost& host);
  void compute_on_backend(ExecutionHost& host);

  const Graph& graph_;
  const Node& node_;
  std::vector<TensorId> expiring_;
  /// By input, a Tensor over its memory, for the inputs that are neither constant nor dynamic.
  std::vector<Tensor> views_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
  /// Runs the node as a one-node graph. Made the first time that the node is worth planning.
  std::unique_ptr<SubgraphRunner> isolated_;
};

}  // namespace ferrule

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

/// One execution's state for a step that no backend can plan: it calls subgraphs, keeps state or
/// runs a user's code, or it has an operand whose shape only the run can tell. Such dynamic tensors
/// are values of their own, outside the arena.
class HostStep {
 public:
  /// `expiring` are the dynamic tensors that nothing needs after this step.
  HostStep(const Graph& graph, const Node& node, std::vector<TensorId> expiring);
  ~HostStep();

  /// `dynamic` is indexed by TensorId.
  void run(ExecutionHost& host, const StepContext& context, std::span<Value> dynamic);

 private:
  void gather_inputs(const StepContext& context, std::span<const Value> dynamic);
  void compute(ExecutionHost& host);
  void compute_on_backend(ExecutionHost& host);

  const Graph& graph_;
  const Node& node_;
  std::vector<TensorId> expiring_;
  /// Of the inputs that lie in planned memory.
  std::vector<Tensor> views_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
  /// The node as a graph of its own, once it has had enough work to be worth planning.
  std::unique_ptr<SubgraphRunner> alone_;
};

}  // namespace ferrule

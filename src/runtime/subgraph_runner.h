#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/execution_host.h"
#include "runtime/plan_runner.h"

namespace ferrule {

/// Runs a subgraph, or the one-node graph of a dynamic node, as a function from input tensors to
/// output tensors. It asks the Compiler for another plan whenever the input shapes change.
class SubgraphRunner {
 public:
  SubgraphRunner(ExecutionHost& host, std::shared_ptr<const Graph> graph)
      : host_(host), graph_(std::move(graph)), runner_(&host) {}

  std::vector<Value> run(std::span<const Value> inputs);

 private:
  bool has_shapes(std::span<const Value> inputs) const;

  ExecutionHost& host_;
  std::shared_ptr<const Graph> graph_;
  PlanRunner runner_;
  /// By TensorId: the inputs and outputs of the call in progress.
  std::vector<Value> values_;
};

}  // namespace ferrule

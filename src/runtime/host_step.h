#pragma once

#include <span>
#include <vector>

#include "compiler/plan.h"
#include "ops/core/host.h"

namespace ferrule {

/// Runs a step that has no kernel, and holds one execution's state for it. Its node calls
/// subgraphs, keeps state or runs a user's code, so it works on whole tensors. Those of its results
/// whose shapes are known only then are *dynamic*, and lie outside the arena.
class HostStep {
 public:
  HostStep(const Plan& plan, const Node& node);

  /// `dynamic` receives the dynamic results, by TensorId.
  void run(Host& host, const Shapes& shapes, const StepContext& context, std::span<Value> dynamic);

 private:
  void view_inputs(const Shapes& shapes, const StepContext& context);

  const Node& node_;
  /// By input, a Tensor over its memory, for the inputs that are not constants.
  std::vector<Tensor> views_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
};

}  // namespace ferrule

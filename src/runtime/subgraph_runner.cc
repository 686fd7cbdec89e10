#include "runtime/subgraph_runner.h"

#include <algorithm>
#include <utility>

namespace ferrule {

bool SubgraphRunner::has_shapes(std::span<const Value> inputs) const {
  return runner_.plan() != nullptr &&
         std::ranges::equal(inputs, graph_->inputs, [&](const Value& input, TensorId id) {
           return input->shape() == runner_.plan()->graph->info(id).shape;
         });
}

std::vector<Value> SubgraphRunner::run(std::span<const Value> inputs) {
  std::shared_ptr<const Plan> replacement;
  if (!has_shapes(inputs)) {
    std::vector<Shape> shapes;
    for (const Value& input : inputs) shapes.push_back(input->shape());
    replacement = host_.compiler().shape(graph_, shapes).plan;
  }
  const Plan& plan = replacement ? *replacement : *runner_.plan();
  const Graph& graph = *plan.graph;
  values_.resize(graph.tensors.size());
  for (size_t i = 0; i < inputs.size(); ++i) values_[index_of(graph.inputs[i])] = inputs[i];
  for (const TensorId id : plan.outputs) {
    if (!graph.tensor(id).dynamic) values_[index_of(id)] = host_.allocate(graph.info(id));
  }

  // The cast is safe: steps never write to a plan's inputs, and the outputs were allocated above.
  const auto locate = [this](TensorId id) {
    return const_cast<std::byte*>(values_[index_of(id)]->bytes().data());
  };
  if (replacement) {
    runner_.bind(replacement, host_.compiler().scheduler(), locate);
  } else {
    runner_.relocate(locate);
  }
  runner_.run();

  for (const TensorId id : plan.outputs) {
    if (graph.tensor(id).dynamic) values_[index_of(id)] = std::move(runner_.dynamic_value(id));
  }
  std::vector<Value> outputs;
  outputs.reserve(graph.outputs.size());
  for (const TensorId id : graph.outputs) {
    outputs.push_back(graph.tensor(id).constant ? graph.tensor(id).constant
                                                : values_[index_of(id)]);
  }
  for (const auto* ids : {&graph.inputs, &graph.outputs}) {
    for (const TensorId id : *ids) values_[index_of(id)] = nullptr;
  }
  return outputs;
}

}  // namespace ferrule

#include "passes/fold_constants.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "graph/node_operands.h"
#include "ops/convert.h"
#include "ops/reshape.h"

namespace ferrule {
namespace {

bool is_in_scope(const Node& node, FoldScope scope) {
  const auto* convert = node.op.as<ops::Convert>();
  return scope == FoldScope::all ||
         (convert != nullptr && convert->kind == ops::ConvertKind::dequantize);
}

bool is_known(const Graph& graph, const Node& node) {
  return node.op.is<ops::ShapeOf>() || std::ranges::all_of(node.inputs, [&](TensorId id) {
           return id == TensorId::none || graph.tensor(id).constant != nullptr;
         });
}

void fold(Graph& graph, const Node& node) {
  std::vector<const Tensor*> inputs;
  inputs.reserve(node.inputs.size());
  for (const TensorId id : node.inputs) {
    inputs.push_back(id == TensorId::none ? nullptr : graph.tensor(id).constant.get());
  }
  std::vector<Tensor> results = evaluate_node(graph, node, inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    graph.tensor(node.outputs[i]).constant = std::make_shared<const Tensor>(std::move(results[i]));
  }
}

}  // namespace

void fold_constants(Graph& graph, FoldScope scope, std::span<const TensorId> variables) {
  for (const TensorId id : variables) graph.tensor(id).constant = nullptr;
  const auto is_variable = [&](TensorId id) { return std::ranges::binary_search(variables, id); };
  std::vector<Node> remaining;
  remaining.reserve(graph.nodes.size());
  for (Node& node : graph.nodes) {
    if (is_in_scope(node, scope) && is_known(graph, node) &&
        std::ranges::none_of(node.outputs, is_variable)) {
      fold(graph, node);
    } else {
      remaining.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(remaining);
}

}  // namespace ferrule

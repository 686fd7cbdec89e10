#include "compiler/replaceable.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/fail.h"
#include "graph/calls.h"
#include "graph/validate.h"

namespace ferrule {
namespace {

/// A set of a graph's tensors.
class TensorMarks {
 public:
  explicit TensorMarks(const Graph& graph) : marks_(graph.tensors.size()) {}

  void add(std::span<const TensorId> ids) {
    for (const TensorId id : ids) {
      if (id != TensorId::none) marks_[index_of(id)] = true;
    }
  }
  bool has_any(std::span<const TensorId> ids) const {
    return std::ranges::any_of(
        ids, [this](TensorId id) { return id != TensorId::none && marks_[index_of(id)]; });
  }

 private:
  std::vector<bool> marks_;
};

/// Infers the shapes again with the value unknown, and looks for one that has become dynamic.
void check_shapes_stay(const Module& module, const Graph& source, TensorId tensor) {
  Graph graph = source;
  graph.tensor(tensor).constant = nullptr;
  std::erase_if(graph.nodes,
                [&](const Node& node) { return std::ranges::count(node.outputs, tensor) > 0; });
  CallShapes calls(module);
  infer_shapes(graph, &calls);
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.outputs) {
      if (!graph.tensor(id).dynamic || source.tensor(id).dynamic) continue;
      fail(ErrorCode::unsupported, "{} cannot be replaced, since a shape depends on it: that of {}",
           describe_tensor(graph, tensor), describe_operator(graph, node.source_op));
    }
  }
}

[[noreturn]] void refuse_built_in(const Graph& graph, TensorId tensor, int op) {
  fail(ErrorCode::unsupported,
       "{} cannot be replaced, since {} took its value when the model was loaded; change it in "
       "the model's file",
       describe_tensor(graph, tensor), describe_operator(graph, op));
}

/// An importer may build a constant operand into an operator's nodes, as an attribute or by reading
/// what the operand was made from. So the value is followed twice through the constants computed
/// from it, by the file's operators and by nodes, and the nodes must get as far as the operators.
void check_readers_follow(const Graph& graph, TensorId tensor) {
  TensorMarks from_inputs(graph);
  from_inputs.add(graph.inputs);
  TensorMarks by_nodes(graph);
  by_nodes.add({&tensor, 1});
  std::vector<bool> is_reached(graph.operators.size());
  for (const Node& node : graph.nodes) {
    const bool is_constant = !from_inputs.has_any(node.inputs);
    if (!is_constant) from_inputs.add(node.outputs);
    if (!by_nodes.has_any(node.inputs)) continue;
    is_reached[static_cast<size_t>(node.source_op)] = true;
    if (is_constant) by_nodes.add(node.outputs);
  }
  TensorMarks by_operators(graph);
  by_operators.add({&tensor, 1});
  for (size_t number = 0; number < graph.operators.size(); ++number) {
    const SourceOperator& op = graph.operators[number];
    if (!by_operators.has_any(op.inputs)) continue;
    if (!is_reached[number]) refuse_built_in(graph, tensor, static_cast<int>(number));
    if (!from_inputs.has_any(op.outputs)) by_operators.add(op.outputs);
  }
}

/// An importer copies into a subgraph the weights that it takes from the graph around it.
void check_no_subgraph_holds(const Module& module, const Graph& graph, TensorId tensor) {
  const void* const value = graph.tensor(tensor).constant.identity();
  if (value == nullptr) return;
  const auto is_copy = [value](const TensorDef& other) {
    return other.source_id < 0 && other.constant.identity() == value;
  };
  for (const Node& node : graph.nodes) {
    for (const size_t number : called_graphs(node)) {
      if (std::ranges::any_of(module.graphs[number].tensors, is_copy))
        refuse_built_in(graph, tensor, node.source_op);
    }
  }
}

}  // namespace

void check_replaceable(const Module& module, const Graph& graph, TensorId tensor) {
  check_shapes_stay(module, graph, tensor);
  check_readers_follow(graph, tensor);
  check_no_subgraph_holds(module, graph, tensor);
}

}  // namespace ferrule

#include "formats/selection.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/fail.h"
#include "graph/calls.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "ops/reshape.h"
#include "ops/variable.h"

namespace ferrule {
namespace {

/// A set of a graph's tensors. TensorId::none is never in it.
class TensorSet {
 public:
  explicit TensorSet(const Graph& graph) : members_(graph.tensors.size()) {}

  bool has(TensorId id) const { return index_of(id) < members_.size() && members_[index_of(id)]; }
  void add(std::span<const TensorId> ids) {
    for (const TensorId id : ids) {
      if (id != TensorId::none) members_[index_of(id)] = true;
    }
  }

 private:
  std::vector<bool> members_;
};

bool is_shape_of(const Node& node) { return node.op.is<ops::ShapeOf>(); }

/// The results of operators before `begin` that follow from constants and shapes.
TensorSet find_fixed(const Graph& graph, int begin) {
  TensorSet fixed(graph);
  const auto is_fixed = [&](TensorId id) {
    return id == TensorId::none || graph.tensor(id).constant != nullptr || fixed.has(id);
  };
  for (const Node& node : graph.nodes) {
    if (node.source_op >= begin) break;
    if (runs_on_host(graph, node)) continue;
    if (is_shape_of(node) || std::ranges::all_of(node.inputs, is_fixed)) fixed.add(node.outputs);
  }
  return fixed;
}

/// Adds the operators before `begin` that compute the fixed tensors among `needed`.
void pull_in_fixed(const Graph& graph, int begin, const TensorSet& fixed, TensorSet needed,
                   Selection& selection) {
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const auto wanted = [&](TensorId id) { return needed.has(id) && fixed.has(id); };
    if (node.source_op >= begin || std::ranges::none_of(node.outputs, wanted)) continue;
    if (is_shape_of(node)) {
      const Tensor* unread = nullptr;
      selection.measured_shapes[node.outputs[0]] = evaluate_node(graph, node, {&unread, 1})[0];
    } else {
      needed.add(node.inputs);
      selection.operators.push_back(node.source_op);
    }
  }
}

std::vector<TensorId> find_outputs(const Graph& graph, int begin, int end,
                                   std::span<const TensorId> extra) {
  const std::span<const SourceOperator> operators = graph.operators;
  const auto range = operators.first(end).subspan(begin);
  TensorSet made(graph);
  for (const SourceOperator& op : range) made.add(op.outputs);
  for (const TensorId id : extra) {
    if (made.has(id)) continue;
    fail(ErrorCode::invalid_argument, "tensor {} is not a result of operators [{}, {})",
         static_cast<int>(id), begin, end);
  }
  TensorSet wanted(graph);
  wanted.add(extra);
  wanted.add(graph.outputs);
  for (const SourceOperator& op : operators.subspan(end)) wanted.add(op.inputs);

  std::vector<TensorId> outputs;
  for (const SourceOperator& op : range) {
    std::ranges::copy_if(op.outputs, std::back_inserter(outputs),
                         [&](TensorId id) { return wanted.has(id); });
  }
  return outputs.empty() ? range.back().outputs : outputs;
}

}  // namespace

bool can_cut(const Graph& graph, const Node& node) {
  const auto is_resource = [&](TensorId id) { return graph.tensor(id).source_id >= 0; };
  if (node.op.is<ops::ReadVariable, ops::AssignVariable>() && is_resource(node.inputs[0]))
    return false;
  return !is_dynamic(graph, node) && called_graphs(node).empty() &&
         !node.op.is<ops::VariableHandle>();
}

Selection select_operators(const Graph& graph, int begin, int end,
                           std::span<const TensorId> extra) {
  if (begin < 0 || begin >= end || end > std::ssize(graph.operators)) {
    fail(ErrorCode::invalid_argument, "cannot cut operators [{}, {}) out of [0, {})", begin, end,
         graph.operators.size());
  }
  Selection selection{.outputs = find_outputs(graph, begin, end, extra)};
  const TensorSet fixed = find_fixed(graph, begin);
  TensorSet seen(graph);
  for (int number = begin; number < end; ++number) {
    const SourceOperator& op = graph.operators[static_cast<size_t>(number)];
    for (const TensorId id : op.inputs) {
      if (id == TensorId::none || seen.has(id)) continue;
      if (!fixed.has(id) && graph.tensor(id).constant == nullptr) selection.inputs.push_back(id);
      seen.add({&id, 1});
    }
    seen.add(op.outputs);
    selection.operators.push_back(number);
  }
  pull_in_fixed(graph, begin, fixed, std::move(seen), selection);
  std::ranges::sort(selection.operators);
  const auto repeats = std::ranges::unique(selection.operators);
  selection.operators.erase(repeats.begin(), repeats.end());
  return selection;
}

}  // namespace ferrule

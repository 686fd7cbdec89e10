#include "formats/selection.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/fail.h"
#include "formats/state_use.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "ops/control/subgraphs.h"
#include "ops/control/variable.h"
#include "ops/movement/reshape.h"

namespace ferrule {
namespace {

/// A set of a graph's tensors. TensorId::none is never in it.
class TensorSet {
 public:
  explicit TensorSet(const Graph& graph) : members_(graph.tensors.size()) {}

  bool has(TensorId id) const { return index_of(id) < members_.size() && members_[index_of(id)]; }
  bool has_any(std::span<const TensorId> ids) const {
    return std::ranges::any_of(ids, [this](TensorId id) { return has(id); });
  }
  /// Ignores operands that are left out (TensorId::none).
  bool has_all(std::span<const TensorId> ids) const {
    return std::ranges::all_of(ids,
                               [this](TensorId id) { return id == TensorId::none || has(id); });
  }
  void add(TensorId id) { add({&id, 1}); }
  void add(std::span<const TensorId> ids) {
    for (const TensorId id : ids) {
      if (id != TensorId::none) members_[index_of(id)] = true;
    }
  }

 private:
  std::vector<bool> members_;
};

bool is_shape_of(const Node& node) { return node.op.is<ops::ShapeOf>(); }

/// The constants, and the results of operators before `begin` that follow from them and from
/// shapes.
TensorSet find_fixed(const Graph& graph, int begin) {
  TensorSet fixed(graph);
  for (size_t i = 0; i < graph.tensors.size(); ++i) {
    if (graph.tensors[i].constant) fixed.add(static_cast<TensorId>(i));
  }
  for (const Node& node : graph.nodes) {
    if (node.source_op >= begin) break;
    if (runs_on_host(graph, node)) continue;
    if (is_shape_of(node) || fixed.has_all(node.inputs)) fixed.add(node.outputs);
  }
  return fixed;
}

/// The handles of variables. They mean nothing outside a runtime, so none may be an input or an
/// output of a submodel.
TensorSet find_handles(const Graph& graph) {
  TensorSet handles(graph);
  for (const Node& node : graph.nodes) {
    if (node.op.is<ops::VariableHandle>()) handles.add(node.outputs);
    for (size_t i = 0; node.op.is<ops::While>() && i < node.inputs.size(); ++i) {
      if (handles.has(node.inputs[i])) handles.add(node.outputs[i]);
    }
  }
  return handles;
}

/// Computes the values of `ids`, which must be among the tensors that find_fixed() returns.
std::map<TensorId, Tensor> evaluate_fixed(const Graph& graph, std::span<const TensorId> ids) {
  TensorSet needed(graph);
  needed.add(ids);
  std::vector<const Node*> nodes;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const auto lacks = [&](TensorId id) { return needed.has(id) && is_computed(graph, id); };
    if (std::ranges::none_of(node.outputs, lacks)) continue;
    nodes.push_back(&node);
    if (!is_shape_of(node)) needed.add(node.inputs);
  }
  std::map<TensorId, Tensor> values;
  const auto value_of = [&](TensorId id) -> const Tensor* {
    if (id == TensorId::none) return nullptr;
    return values.contains(id) ? &values.at(id) : graph.tensor(id).constant.get();
  };
  for (const Node* node : std::views::reverse(nodes)) {
    std::vector<const Tensor*> inputs(node->inputs.size());
    std::ranges::transform(node->inputs, inputs.begin(), value_of);
    std::vector<Tensor> results = evaluate_node(graph, *node, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      values.emplace(node->outputs[i], std::move(results[i]));
    }
  }
  std::map<TensorId, Tensor> wanted;
  for (const TensorId id : ids) wanted.emplace(id, *value_of(id));
  return wanted;
}

std::vector<TensorId> find_outputs(const Graph& graph, int begin, int end,
                                   std::span<const TensorId> extra, const TensorSet& handles,
                                   const TensorSet& inner) {
  const std::span<const SourceOperator> operators = graph.operators;
  const auto range = operators.first(end).subspan(begin);
  TensorSet made(graph);
  for (const SourceOperator& op : range) made.add(op.outputs);
  for (const TensorId id : extra) {
    if (id == TensorId::none || made.has(id)) continue;
    fail(ErrorCode::invalid_argument, "tensor {} is not a result of operators [{}, {})",
         static_cast<int>(id), begin, end);
  }
  TensorSet wanted(graph);
  wanted.add(extra);
  wanted.add(graph.outputs);
  for (const SourceOperator& op : operators.subspan(end)) {
    for (const TensorId id : op.inputs) {
      if (!inner.has(id)) wanted.add(id);
    }
  }

  std::vector<TensorId> outputs;
  const auto collect = [&](const SourceOperator& op, const TensorSet& among) {
    std::ranges::copy_if(op.outputs, std::back_inserter(outputs),
                         [&](TensorId id) { return among.has(id) && !handles.has(id); });
  };
  for (const SourceOperator& op : range) collect(op, wanted);
  if (outputs.empty()) collect(range.back(), made);
  return outputs;
}

/// Chooses [begin, end), and the earlier operators that give them constants, handles, state or
/// inner tensors.
void choose_operators(const Graph& graph, int begin, int end, std::span<const Graph> subgraphs,
                      const TensorSet& handles, const TensorSet& inner, Selection& selection) {
  const TensorSet fixed = find_fixed(graph, begin);
  const std::vector<StateUse> uses = find_state_uses(graph, subgraphs);
  TensorSet needed(graph);
  needed.add(selection.outputs);
  StateUse state;
  std::vector<TensorId> measured;
  for (int number = end; number-- > 0;) {
    const SourceOperator& op = graph.operators[static_cast<size_t>(number)];
    const StateUse& use = uses[static_cast<size_t>(number)];
    const auto is_needed_handle = [&](TensorId id) { return needed.has(id) && handles.has(id); };
    const bool gives_constants = needed.has_any(op.outputs) && fixed.has_all(op.outputs);
    const bool is_wanted = inner.has_any(op.outputs) ? needed.has_any(op.outputs) : number >= begin;
    if (is_wanted || use.changes(state.reads) ||
        std::ranges::any_of(op.outputs, is_needed_handle) ||
        (gives_constants && fixed.has_all(op.inputs))) {
      selection.operators.push_back(number);
      needed.add(op.inputs);
      state.add(use);
    } else {
      std::ranges::copy_if(op.outputs, std::back_inserter(measured),
                           [&](TensorId id) { return needed.has(id) && fixed.has(id); });
    }
  }
  std::ranges::reverse(selection.operators);
  selection.measured_shapes = evaluate_fixed(graph, measured);
}

void find_inputs(const Graph& graph, Selection& selection) {
  TensorSet seen(graph);
  for (const int number : selection.operators) {
    const SourceOperator& op = graph.operators[static_cast<size_t>(number)];
    for (const TensorId id : op.inputs) {
      if (!is_computed(graph, id) || seen.has(id) || selection.measured_shapes.contains(id))
        continue;
      selection.inputs.push_back(id);
      selection.input_shapes.push_back(graph.info(id).shape);
      seen.add(id);
    }
    seen.add(op.outputs);
  }
}

}  // namespace

Selection select_operators(const Graph& graph, int begin, int end, std::span<const TensorId> extra,
                           std::span<const Graph> subgraphs, std::span<const TensorId> inner) {
  if (begin < 0 || begin >= end || end > std::ssize(graph.operators)) {
    fail(ErrorCode::invalid_argument, "cannot extract operators [{}, {}) from [0, {})", begin, end,
         graph.operators.size());
  }
  const TensorSet handles = find_handles(graph);
  TensorSet uncut(graph);
  uncut.add(inner);
  Selection selection{.outputs = find_outputs(graph, begin, end, extra, handles, uncut)};
  choose_operators(graph, begin, end, subgraphs, handles, uncut, selection);
  find_inputs(graph, selection);
  return selection;
}

}  // namespace ferrule

#include "diff/per_operator/operator_view.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "compiler/program_impl.h"
#include "compiler/specialize.h"
#include "graph/calls.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "ops/control/variable.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "ops/quantization/convert.h"
#include "ops/quantization/explicit_scales.h"
#include "passes/fold_constants.h"

namespace ferrule::verify {
namespace {

/// fold_constants() leaves some quantized weights for a pass, and no pass runs here.
void fold_everything(Graph& graph, size_t max_bytes) {
  fold_constants(graph, {.max_bytes = max_bytes});
  const auto is_weight = [&](const Node& node) {
    return node.op.is<ops::ExpandWeights>() && graph.tensor(node.inputs[0]).constant;
  };
  for (const Node& node : graph.nodes) {
    if (!is_weight(node)) continue;
    const Tensor* stored = graph.tensor(node.inputs[0]).constant.get();
    graph.tensor(node.outputs[0]).constant =
        std::make_shared<const Tensor>(std::move(evaluate_node(graph, node, {&stored, 1})[0]));
  }
  if (std::erase_if(graph.nodes, is_weight) > 0) fold_constants(graph, {.max_bytes = max_bytes});
}

/// Undoes the folding of float constants inside each operator that still runs, such as the factor
/// of a batch norm. Another runtime rounds those constants its own way, so their errors belong in
/// the operator's bound.
void restore_constant_nodes(const Graph& source, Graph& graph) {
  std::vector<bool> runs(graph.operators.size());
  for (const Node& node : graph.nodes) runs[static_cast<size_t>(node.source_op)] = true;
  graph.nodes.clear();
  for (const Node& node : source.nodes) {
    if (!runs[static_cast<size_t>(node.source_op)]) continue;
    const auto is_inner_float = [&](TensorId id) {
      return graph.tensor(id).source_id < 0 && is_float(graph.info(id).dtype);
    };
    if (std::ranges::all_of(node.outputs, is_inner_float)) {
      for (const TensorId id : node.outputs) graph.tensor(id).constant = nullptr;
    }
    if (node.outputs.empty() || !graph.tensor(node.outputs[0]).constant)
      graph.nodes.push_back(node);
  }
}

std::vector<TensorId> outside_inputs(const Graph& graph, const SourceOperator& source,
                                     std::span<const NodeId> nodes) {
  std::vector<TensorId> inputs;
  std::set<TensorId> seen;
  const auto read = [&](TensorId id) {
    if (is_computed(graph, id) && seen.insert(id).second) inputs.push_back(id);
  };
  std::ranges::for_each(source.inputs, read);
  for (const NodeId id : nodes) {
    std::ranges::for_each(graph.node(id).inputs, read);
    seen.insert(graph.node(id).outputs.begin(), graph.node(id).outputs.end());
  }
  return inputs;
}

}  // namespace

OperatorView::OperatorView(const Program& program)
    : OperatorView(program.impl().compiler(), program.impl().graph_index(),
                   program.impl().source_graph()) {}

OperatorView::OperatorView(const OperatorView& caller, size_t number,
                           std::span<const Tensor> inputs)
    : OperatorView(
          caller.compiler_, number,
          *resize_graph(caller.module(), caller.module().graphs[number], shapes_of(inputs))) {}

OperatorView::OperatorView(std::shared_ptr<const Compiler> compiler, size_t number,
                           const Graph& source)
    : compiler_(std::move(compiler)),
      number_(number),
      source_(source),
      graph_(source),
      operators_(source.operators.size()) {
  fold_everything(graph_, compiler_->options().max_memory);
  for (const Node& node : std::views::reverse(graph_.nodes)) {
    std::optional<Op>& principal = operators_[static_cast<size_t>(node.source_op)].principal;
    if (!principal ||
        !node.op.is<ops::Transpose, ops::Reshape, ops::Convert, ops::ReadVariable>()) {
      principal = node.op;
    }
  }
  restore_constant_nodes(source_, graph_);
  labeller_.emplace(graph_);
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    Operator& op = operators_[static_cast<size_t>(graph_.nodes[i].source_op)];
    op.nodes.push_back(static_cast<NodeId>(i));
    std::ranges::copy(called_graphs(graph_.nodes[i]), std::back_inserter(op.subgraphs));
  }
  std::vector<StateUse> uses = find_state_uses(source_, module().graphs);
  StateUse earlier;
  for (size_t i = 0; i < operators_.size(); ++i) {
    Operator& op = operators_[i];
    op.inputs = outside_inputs(graph_, graph_.operators[i], op.nodes);
    op.outputs = graph_.operators[i].outputs;
    std::erase(op.outputs, TensorId::none);
    op.state = std::move(uses[i]);
    op.inherits_state = earlier.changes(op.state.reads);
    earlier.add(op.state);
  }
}

bool OperatorView::uses_resources() const {
  const std::vector<Module::Variable>& variables = module().variables;
  const auto is_resource = [&](int32_t slot) {
    return slot < 0 || slot >= std::ssize(variables) ||
           !variables[static_cast<size_t>(slot)].initial;
  };
  return std::ranges::any_of(operators_, [&](const Operator& op) {
    return std::ranges::any_of(op.state.reads, is_resource) ||
           std::ranges::any_of(op.state.writes, is_resource);
  });
}

void OperatorView::evaluate(int op, LiveTensors& values) const {
  for (const NodeId id : at(op).nodes) values.evaluate(graph_.node(id));
}

void OperatorView::hold_inputs(LiveTensors& values) const {
  for (const Operator& op : operators_) values.hold(op.inputs);
}

void OperatorView::retire(int op, LiveTensors& values) const {
  for (const NodeId id : at(op).nodes) values.retire(graph_.node(id));
  values.release(at(op).inputs);
}

std::vector<ReferenceHost::Call> first_and_last(std::vector<ReferenceHost::Call> calls) {
  std::map<size_t, std::pair<size_t, size_t>> ends;
  for (size_t i = 0; i < calls.size(); ++i) {
    ends.try_emplace(calls[i].graph, i, i).first->second.second = i;
  }
  std::vector<ReferenceHost::Call> chosen;
  for (size_t i = 0; i < calls.size(); ++i) {
    const auto [first, last] = ends[calls[i].graph];
    if (i == first || i == last) chosen.push_back(std::move(calls[i]));
  }
  return chosen;
}

}  // namespace ferrule::verify

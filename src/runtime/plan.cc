#include "runtime/plan.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/fail.h"
#include "graph/run_node.h"
#include "runtime/placement.h"

namespace ferrule {
namespace {

/// By TensorId, 1 for each tensor that the model returns, the caller keeps or a later operator
/// reads.
std::vector<int32_t> mark_survivors(const Graph& graph, const PlanRequest& request) {
  std::vector<int32_t> survives(graph.tensors.size());
  const auto mark = [&](const std::vector<TensorId>& ids) {
    for (const TensorId id : ids) {
      if (id != TensorId::none) survives[index_of(id)] = 1;
    }
  };
  mark(graph.outputs);
  mark(request.keep);
  for (auto op = static_cast<size_t>(request.end); op < graph.operators.size(); ++op) {
    mark(graph.operators[op].inputs);
  }
  return survives;
}

/// The nodes of the range whose results are wanted. Adds their reads to `uses`.
std::vector<NodeId> select_nodes(const Graph& graph, const PlanRequest& request,
                                 std::vector<int32_t>& uses) {
  std::vector<NodeId> selected;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    if (node.source_op < request.begin || node.source_op >= request.end) continue;
    const auto is_unused = [&](TensorId id) { return uses[index_of(id)] == 0; };
    // What needs a host may change variables.
    if (!node.op.needs_host() && std::ranges::all_of(node.outputs, is_unused)) continue;
    selected.push_back(static_cast<NodeId>(i));
    for (const TensorId id : node.inputs) {
      if (id != TensorId::none) ++uses[index_of(id)];
    }
  }
  std::ranges::reverse(selected);
  return selected;
}

/// Gives each run of nodes that `backend` accepts to it, and each other node to `fallback`, or to
/// the host.
std::vector<Step> compile_partitions(const Partition& whole, Backend& backend, Backend* fallback) {
  std::vector<Step> steps;
  const auto compile = [&](Backend& target, size_t begin, size_t end, const std::string& reason) {
    if (begin == end) return;
    Partition part = whole;
    part.nodes = whole.nodes.subspan(begin, end - begin);
    for (Step& step : target.compile(part)) {
      if (!reason.empty()) step.fallback_reason = reason;
      steps.push_back(std::move(step));
    }
  };
  std::vector<std::optional<std::string>> refusals;
  std::string refused_list;
  for (const NodeId id : whole.nodes) {
    const Node& node = whole.graph.node(id);
    const bool on_host = runs_on_host(whole.graph, node);
    if (const auto& reason =
            refusals.emplace_back(on_host ? std::nullopt : backend.refusal(whole.graph, node))) {
      refused_list +=
          fmt::format("\n  {}: {}", describe_operator(whole.graph, node.source_op), *reason);
    }
  }
  if (fallback == nullptr && !refused_list.empty()) {
    fail(ErrorCode::unsupported,
         "the {} backend cannot run these operators, and the fallback is turned off:{}",
         backend.name(), refused_list);
  }
  size_t begin = 0;
  for (size_t i = 0; i < refusals.size(); ++i) {
    const Node& node = whole.graph.node(whole.nodes[i]);
    if (!refusals[i] && !runs_on_host(whole.graph, node)) continue;
    compile(backend, begin, i, {});
    if (refusals[i]) {
      compile(*fallback, i, i + 1, *refusals[i]);
    } else {
      steps.push_back(
          {node.op.needs_host() ? "host" : "dynamic", {whole.nodes[i]}, node.inputs, node.outputs});
    }
    begin = i + 1;
  }
  compile(backend, begin, refusals.size(), {});
  return steps;
}

void find_inputs_and_outputs(Plan& plan, const std::vector<int32_t>& survives) {
  std::vector<bool> available(plan.graph->tensors.size());
  for (const Step& step : plan.steps) {
    for (const TensorId id : step.inputs) {
      if (id == TensorId::none || available[index_of(id)] || plan.graph->tensor(id).constant) {
        continue;
      }
      available[index_of(id)] = true;
      plan.inputs.push_back(id);
    }
    for (const TensorId id : step.outputs) {
      available[index_of(id)] = true;
      if (survives[index_of(id)] != 0) plan.outputs.push_back(id);
    }
  }
}

}  // namespace

std::vector<int> source_operators(const Graph& graph, const Step& step) {
  std::vector<int> operators;
  for (const NodeId id : step.nodes) {
    const int op = graph.node(id).source_op;
    if (operators.empty() || operators.back() != op) operators.push_back(op);
  }
  return operators;
}

Plan make_plan(std::shared_ptr<const Graph> graph, const PlanRequest& request, Backend& backend,
               Backend* fallback, int workers) {
  Plan plan{.request = request, .graph = std::move(graph)};
  const std::vector<int32_t> survives = mark_survivors(*plan.graph, request);
  std::vector<int32_t> uses = survives;
  const std::vector<NodeId> nodes = select_nodes(*plan.graph, request, uses);
  plan.steps =
      compile_partitions({*plan.graph, nodes, uses, request.fuse, workers}, backend, fallback);
  for (const Step& step : plan.steps) {
    plan.shared_scratch_bytes = std::max(plan.shared_scratch_bytes, step.shared_scratch_bytes);
    plan.worker_scratch_bytes = std::max(plan.worker_scratch_bytes, step.worker_scratch_bytes);
  }
  find_inputs_and_outputs(plan, survives);
  place_tensors(plan);
  return plan;
}

}  // namespace ferrule

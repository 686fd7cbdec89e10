#include "runtime/plan.h"

#include <algorithm>
#include <utility>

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

std::span<const Step> parts_of(const Step& step) noexcept {
  return step.parts.empty() ? std::span(&step, 1) : std::span(step.parts);
}

Plan make_plan(std::shared_ptr<const Graph> graph, const PlanRequest& request,
               Partitioner& partitioner, Routing routing, int workers) {
  Plan plan{.request = request, .graph = std::move(graph), .routing = std::move(routing)};
  const std::vector<int32_t> survives = mark_survivors(*plan.graph, request);
  std::vector<int32_t> uses = survives;
  const std::vector<NodeId> nodes = select_nodes(*plan.graph, request, uses);
  Division division = partitioner.divide({.graph = *plan.graph,
                                          .nodes = nodes,
                                          .uses = uses,
                                          .fuse = request.fuse,
                                          .workers = workers,
                                          .share_memory = request.share_memory},
                                         plan.routing);
  plan.steps = std::move(division.steps);
  plan.backends = std::move(division.backends);
  plan.fallbacks = std::move(division.fallbacks);
  for (const Step& step : plan.steps) {
    plan.device_arena_bytes += step.device_arena_bytes;
    plan.shared_scratch_bytes = std::max(plan.shared_scratch_bytes, step.shared_scratch_bytes);
    plan.worker_scratch_bytes = std::max(plan.worker_scratch_bytes, step.worker_scratch_bytes);
  }
  find_inputs_and_outputs(plan, survives);
  place_tensors(plan);
  return plan;
}

}  // namespace ferrule

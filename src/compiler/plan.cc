#include "compiler/plan.h"

#include <algorithm>
#include <utility>

#include "compiler/memory_plan.h"
#include "passes/rewrite.h"

namespace ferrule {
namespace {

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
    const Node& node = graph.node(id);
    operators.insert(operators.end(), node.fused_ops.begin(), node.fused_ops.end());
    operators.push_back(node.source_op);
  }
  std::ranges::sort(operators);
  operators.erase(std::unique(operators.begin(), operators.end()), operators.end());
  return operators;
}

std::span<const Step> parts_of(const Step& step) noexcept {
  return step.parts.empty() ? std::span(&step, 1) : std::span(step.parts);
}

Plan make_plan(std::shared_ptr<const Graph> graph, const PlanRequest& request,
               Partitioner& partitioner, RoutingState routing, int workers) {
  Plan plan{.request = request, .graph = std::move(graph), .routing = std::move(routing)};
  const LiveNodes live(*plan.graph, {request.begin, request.end, request.keep});
  PartitionResult result = partitioner.make_steps({.graph = *plan.graph,
                                                   .nodes = live.nodes,
                                                   .uses = live.uses,
                                                   .fuse = request.fuse,
                                                   .workers = workers,
                                                   .share_memory = request.share_memory},
                                                  plan.routing);
  plan.steps = std::move(result.steps);
  plan.backends = std::move(result.backends);
  plan.fallbacks = std::move(result.fallbacks);
  for (const Step& step : plan.steps) {
    plan.device_arena_bytes += step.device_arena_bytes;
    plan.shared_scratch_bytes = std::max(plan.shared_scratch_bytes, step.shared_scratch_bytes);
    plan.worker_scratch_bytes = std::max(plan.worker_scratch_bytes, step.worker_scratch_bytes);
  }
  find_inputs_and_outputs(plan, live.survives);
  place_tensors(plan);
  return plan;
}

}  // namespace ferrule

#include "compiler/plan.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "compiler/step_order.h"
#include "graph/run_node.h"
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

void find_steps_that_follow_shapes(Plan& plan, const std::vector<int32_t>& survives) {
  enum class Known : uint8_t { no, yes, cached };
  std::vector<Known> known(plan.graph->tensors.size());
  const auto is_known = [&](TensorId id) {
    return !is_computed(*plan.graph, id) || known[index_of(id)] != Known::no;
  };
  const auto is_given = [&](TensorId id) { return survives[index_of(id)] != 0; };
  for (const Step& step : plan.steps) {
    const bool follows = plan.options.fuse && step.kernel &&
                         std::ranges::all_of(step.inputs, is_known) &&
                         std::ranges::none_of(step.outputs, is_given);
    plan.follows_shapes.push_back(follows);
    for (const TensorId id : follows ? step.outputs : step.inputs) {
      if (follows) {
        known[index_of(id)] = Known::yes;
      } else if (id != TensorId::none && known[index_of(id)] == Known::yes) {
        known[index_of(id)] = Known::cached;
        plan.cached.push_back(id);
      }
    }
  }
}

void find_updates(Plan& plan, const LiveNodes& live) {
  if (plan.links.next || !plan.options.share_memory) return;
  const std::set<TensorId> inputs(plan.inputs.begin(), plan.inputs.end());
  for (const Step& step : plan.steps) {
    std::ranges::copy_if(step.updates, std::back_inserter(plan.updates), [&](InPlaceUpdate update) {
      return inputs.contains(update.input) && live.uses[index_of(update.input)] == 1 &&
             live.survives[index_of(update.output)] != 0;
    });
  }
}

void load_constants(Plan& plan) {
  const auto load = [&](TensorId id) {
    if (id == TensorId::none || !plan.graph->tensor(id).constant) return;
    plan.constants.try_emplace(id, plan.graph->tensor(id).constant.load());
  };
  for (const Step& step : plan.steps) std::ranges::for_each(step.inputs, load);
  std::ranges::for_each(plan.graph->outputs, load);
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

ScratchSize largest_scratch(const Plan& plan) {
  ScratchSize largest;
  for (const Step& step : plan.steps) {
    if (step.kernel) largest.include(step.kernel->scratch());
  }
  return largest;
}

void complete_plan(Plan& plan, Partitioner& partitioner) {
  const LiveNodes live(*plan.graph, plan.options.keep);
  PartitionResult result = partitioner.make_steps({.graph = *plan.graph,
                                                   .nodes = live.nodes,
                                                   .uses = live.uses,
                                                   .fuse = plan.options.fuse,
                                                   .workers = plan.options.workers,
                                                   .share_memory = plan.options.share_memory,
                                                   .sizes_vary = plan.options.sizes_vary},
                                                  plan.routing);
  plan.steps = std::move(result.steps);
  plan.backends = std::move(result.backends);
  plan.fallbacks = std::move(result.fallbacks);
  for (const Step& step : plan.steps) plan.device_arena_bytes += step.device_arena_bytes;
  find_inputs_and_outputs(plan, live.survives);
  find_steps_that_follow_shapes(plan, live.survives);
  find_updates(plan, live);
  load_constants(plan);
  plan.memory = place_tensors(plan);
  if (plan.options.share_memory && plan.device_arena_bytes == 0) order_steps_for_memory(plan);
}

}  // namespace ferrule

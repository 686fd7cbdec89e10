#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "compiler/memory_plan.h"
#include "compiler/partitioner.h"
#include "graph/graph.h"
#include "graph/symbolic/shape_program.h"

namespace ferrule {

/// Which operators of a program to run, and which of their results to give.
struct PlanRequest {
  /// Run the file's operators [begin, end).
  int begin = 0;
  int end = 0;
  /// Tensors to return besides the model's outputs and those that later operators read. Sorted.
  std::vector<TensorId> keep;
  /// Tensors whose value is known at compile time, but that the caller has replaced with feed().
  /// They are not folded into constants. Sorted.
  std::vector<TensorId> overridden;

  friend bool operator==(const PlanRequest&, const PlanRequest&) = default;
};

/// A stage is a run of nodes whose shapes all follow from what is known when it starts. It ends
/// where a shape depends on a value that the stage itself computes, so most graphs have only one.
struct Stage {
  /// Its first node's position in CompiledGraph::nodes().
  size_t start = 0;
  /// Whether shapes may depend on its inputs' values. That is false for a program's first stage,
  /// which is planned before any call.
  bool sees_values = false;

  friend auto operator<=>(const Stage&, const Stage&) = default;
};

/// How a stage's graph relates to the graph that it was cut from, the *base* graph.
struct StageLinks {
  /// Gives the values of the graph's symbols for a call, or finds that a guard fails.
  std::shared_ptr<const ShapeProgram> shapes;
  /// By TensorId, the tensor of the base graph. Empty where both graphs have the same ids.
  std::vector<TensorId> base_ids;
  /// The base graph's tensors that no later stage needs.
  std::vector<TensorId> expiring;
  /// Nothing for the last stage.
  std::optional<Stage> next;

  TensorId base_id(TensorId id) const noexcept {
    return base_ids.empty() ? id : base_ids[index_of(id)];
  }
};

struct StepOptions {
  /// False gives each node a step of its own.
  bool fuse = true;
  /// False gives each tensor memory of its own.
  bool share_memory = true;
  /// Tensors to give besides the graph's outputs.
  std::vector<TensorId> keep;
  int workers = 1;
  /// See Partition.
  bool sizes_vary = false;
};

/// One stage, ready to run at any shapes for which its guards hold: steps, and a place for each
/// tensor. The plan's inputs and outputs lie in memory that whoever runs it provides.
struct Plan {
  /// Folded and rewritten, with the shapes of an example. Steps refer to its nodes.
  std::shared_ptr<const Graph> graph;
  StageLinks links;
  StepOptions options;
  std::vector<Step> steps;
  /// By step, the backend that made it, which its Compiler owns. Null for a host step.
  std::vector<const Backend*> backends;
  std::vector<Fallback> fallbacks;
  /// Passed on to other plans for the same graph and shapes, so that they choose the same backends.
  RoutingState routing;
  /// The non-constant tensors that the steps read and no step writes.
  std::vector<TensorId> inputs;
  /// The steps' results that outlive the plan.
  std::vector<TensorId> outputs;
  /// The steps' offers that lead from one of `inputs`, which nothing else in the graph reads from
  /// here on, to one of `outputs`.
  std::vector<InPlaceUpdate> updates;
  /// By step, whether its results follow from the shapes alone, as a causal mask does. Such a step
  /// runs only when they change.
  std::vector<bool> follows_shapes;
  /// The results of those steps that other steps read. They keep their memory between runs.
  std::vector<TensorId> cached;
  /// The constants that steps read or that the graph gives, which this keeps in memory.
  std::map<TensorId, std::shared_ptr<const Tensor>> constants;
  MemoryPlan memory;
  /// What the steps need for their tensors on a device, besides the arena.
  size_t device_arena_bytes = 0;
};

/// The file's operators that `step` covers, in order.
std::vector<int> source_operators(const Graph& graph, const Step& step);

/// The steps that Backend::join() made `step` of, or else just `step`.
std::span<const Step> parts_of(const Step& step) noexcept;

/// The most scratch that any one step needs for the example.
ScratchSize largest_scratch(const Plan& plan);

/// Completes a plan that has its graph, links, options and routing.
void complete_plan(Plan& plan, Partitioner& partitioner);

}  // namespace ferrule

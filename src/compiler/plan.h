#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "compiler/partitioner.h"
#include "graph/graph.h"

namespace ferrule {

/// Which variant of a program to plan.
struct PlanRequest {
  /// The file's operators [begin, end).
  int begin = 0;
  int end = 0;
  /// Tensors to return besides those that are needed later. Sorted.
  std::vector<TensorId> keep;
  /// Results that would be folded into constants, but that the caller has replaced. Sorted.
  std::vector<TensorId> overridden;
  bool fuse = true;
  /// False gives each tensor memory of its own.
  bool share_memory = true;

  friend bool operator==(const PlanRequest&, const PlanRequest&) = default;
};

/// Where a tensor lies: `offset` bytes into the arena, or into one of the plan's inputs or outputs.
struct Placement {
  TensorId external = TensorId::none;
  size_t offset = 0;
};

/// A range of a program's operators, ready to run: steps, and a place for each tensor.
///
/// The tensors that cross the range's ends belong to the caller, and the rest lie in an arena. A
/// whole run is the widest range; a stop, a single step and a resumed run are narrower ones.
struct Plan {
  PlanRequest request;
  /// With concrete shapes and folded constants, and rewritten for this range. Steps refer to its
  /// nodes.
  std::shared_ptr<const Graph> graph;
  std::vector<Step> steps;
  /// By step, the backend that made it, which its Compiler owns. Null for a host step.
  std::vector<const Backend*> backends;
  std::vector<Fallback> fallbacks;
  /// For the other plans of the same graph.
  Routing routing;
  /// What the steps read from before the range, constants aside.
  std::vector<TensorId> inputs;
  /// What the steps leave behind: outputs of the model, kept tensors, and those needed later.
  std::vector<TensorId> outputs;
  /// By TensorId, for each tensor that a step reads or writes and that is not a constant.
  std::vector<Placement> placements;

  size_t arena_bytes = 0;
  /// The most bytes that arena tensors hold at one time: no arena can be smaller.
  size_t live_bytes = 0;
  /// What the steps need for their tensors on a device, besides the arena.
  size_t device_arena_bytes = 0;
  size_t shared_scratch_bytes = 0;
  size_t worker_scratch_bytes = 0;
};

/// The file's operators that `step` covers, in order.
std::vector<int> source_operators(const Graph& graph, const Step& step);

/// The parts of a step that a backend has joined, or else the step itself.
std::span<const Step> parts_of(const Step& step) noexcept;

Plan make_plan(std::shared_ptr<const Graph> graph, const PlanRequest& request,
               Partitioner& partitioner, Routing routing, int workers);

}  // namespace ferrule

#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "compiler/partitioner.h"
#include "graph/graph.h"

namespace ferrule {

/// Which variant of a program to plan.
struct PlanRequest {
  /// Run the file's operators [begin, end).
  int begin = 0;
  int end = 0;
  /// Tensors to return besides the model's outputs and those that later operators read. Sorted.
  std::vector<TensorId> keep;
  /// Tensors whose value is known at compile time, but that the caller has replaced with feed().
  /// They are not folded into constants. Sorted.
  std::vector<TensorId> overridden;
  /// False gives each node a step of its own.
  bool fuse = true;
  /// False gives each tensor memory of its own.
  bool share_memory = true;

  friend bool operator==(const PlanRequest&, const PlanRequest&) = default;
};

/// Where a tensor lies: `offset` bytes into `external`, which is an input or output of the plan, or
/// into the arena if `external` is none.
struct Placement {
  TensorId external = TensorId::none;
  size_t offset = 0;
};

/// A range of a program's operators, ready to run: steps, and a place for each tensor.
///
/// The plan's inputs and outputs lie in memory that whoever runs it provides. Other tensors lie in
/// an arena, unless they are constant or dynamic. A whole run is the widest range; run_to(), step()
/// and run_from() use narrower ones.
struct Plan {
  PlanRequest request;
  /// With concrete shapes and folded constants, and rewritten for this range. Steps refer to its
  /// nodes.
  std::shared_ptr<const Graph> graph;
  std::vector<Step> steps;
  /// By step, the backend that made it, which its Compiler owns. Null for a host step.
  std::vector<const Backend*> backends;
  std::vector<Fallback> fallbacks;
  /// Passed on to other plans for the same graph and shapes, so that they choose the same backends.
  RoutingState routing;
  /// The non-constant tensors that the steps read and no step writes.
  std::vector<TensorId> inputs;
  /// The results that outlive the plan: outputs of the model, kept tensors, and those that
  /// operators after the range read.
  std::vector<TensorId> outputs;
  /// The constants that steps read or the model returns. Unlike those of `graph`, they stay valid
  /// when the model's files change.
  std::map<TensorId, std::shared_ptr<const Tensor>> constants;
  /// By TensorId, for each tensor that a step reads or writes and that is not a constant.
  std::vector<Placement> placements;

  size_t arena_bytes = 0;
  /// The most bytes that arena tensors hold at one time: no arena can be smaller.
  size_t live_bytes = 0;
  /// What the steps need for their tensors on a device, besides the arena.
  size_t device_arena_bytes = 0;
  /// The most scratch that any one step needs: once for all workers, and for each worker.
  size_t shared_scratch_bytes = 0;
  size_t worker_scratch_bytes = 0;
};

/// The file's operators that `step` covers, in order.
std::vector<int> source_operators(const Graph& graph, const Step& step);

/// The steps that Backend::join() made `step` of, or else just `step`.
std::span<const Step> parts_of(const Step& step) noexcept;

/// Makes steps for the nodes that `request` needs, and places their tensors. `graph` must already
/// be folded and rewritten.
Plan make_plan(std::shared_ptr<const Graph> graph, const PlanRequest& request,
               Partitioner& partitioner, RoutingState routing, int workers);

}  // namespace ferrule

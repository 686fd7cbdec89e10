#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <list>
#include "compiler/plan.h"

namespace ferrule {

/// Gives the shape, and the data if there is any, of a tensor that a stage reads.
using ViewTensor = std::function<InputView(TensorId base_id)>;

/// The nodes of a folded graph that a request runs, and the plans that their stages have so far.
/// The plans of one stage, its *variants*, differ in their guards, and at most one fits a call.
/// Safe to use from several threads.
class CompiledGraph {
 public:
  /// `declared` has the same tensors, with the shapes that the file gives them.
  CompiledGraph(std::shared_ptr<const Graph> folded, std::shared_ptr<const Graph> declared,
                PlanRequest request, RoutingState routing);

  const Graph& graph() const noexcept { return *graph_; }
  const std::shared_ptr<const Graph>& shared_graph() const noexcept { return graph_; }
  const Graph& declared() const noexcept { return *declared_; }
  const PlanRequest& request() const noexcept { return request_; }
  const RoutingState& routing() const noexcept { return routing_; }
  Stage first_stage() const noexcept { return {.sees_values = !routing_.is_entry}; }

  /// The nodes to run, in order.
  std::span<const NodeId> nodes() const noexcept { return nodes_; }
  /// The tensors whose values the nodes read, and that are neither constants nor their results.
  const std::vector<TensorId>& inputs() const noexcept { return inputs_; }
  /// Likewise those whose shapes a ShapeOf node reads.
  const std::vector<TensorId>& measured() const noexcept { return measured_; }
  /// The nodes' results that outlive a run.
  const std::vector<TensorId>& outputs() const noexcept { return outputs_; }
  /// The value of an output of the graph that is a constant; else null.
  std::shared_ptr<const Tensor> constant_output(size_t port) const {
    return constant_outputs_[port];
  }

  struct Use {
    /// The node that gives the tensor, if it is among nodes().
    NodeId producer = NodeId::none;
    /// One more than the position in nodes() of its last reader.
    size_t read_until = 0;
    bool outlives_run = false;
    /// Whether it follows from constants and from the shapes of other tensors.
    bool follows_shapes = false;
    /// Whether its producer only expands a weight. Each stage does that again, so that a layer
    /// sees the stored weight.
    bool is_expanded_weight = false;
  };
  const Use& use(TensorId id) const noexcept { return uses_[index_of(id)]; }

  /// The variant that fits these inputs; null if there is none yet.
  std::shared_ptr<const Plan> find_plan(Stage stage, const ViewTensor& view) const;
  void add_plan(Stage stage, std::shared_ptr<const Plan> plan) const;

  /// Bounds the variants of a stage. A plug-in needs one for each shape.
  static constexpr size_t kMostVariants = 32;

 private:
  void choose_nodes();
  void record_uses();

  std::shared_ptr<const Graph> graph_;
  std::shared_ptr<const Graph> declared_;
  PlanRequest request_;
  RoutingState routing_;
  std::vector<NodeId> nodes_;
  std::vector<TensorId> inputs_;
  std::vector<TensorId> measured_;
  std::vector<TensorId> outputs_;
  std::vector<std::shared_ptr<const Tensor>> constant_outputs_;
  /// By TensorId.
  std::vector<Use> uses_;

  /// Held only to read or change `variants_`, never while a plan is made or tried.
  mutable std::mutex mutex_;
  /// The newest comes first.
  mutable std::map<Stage, std::vector<std::shared_ptr<const Plan>>> variants_;
};

/// A bounded cache of compiled graphs by their requests. Safe to use from several threads.
class RecentRequests {
 public:
  /// Calls `compile`, with no lock held, unless the result is there.
  std::shared_ptr<const CompiledGraph> get(
      const PlanRequest& request,
      const std::function<std::shared_ptr<const CompiledGraph>()>& compile);

 private:
  std::mutex mutex_;
  /// The most recently used comes first.
  std::list<std::shared_ptr<const CompiledGraph>> entries_;
};

/// Sets `views` to the inputs of the plan's graph, in their order.
template <typename View>
void view_inputs(const Plan& plan, const View& view, std::vector<InputView>& views) {
  views.clear();
  for (const TensorId id : plan.graph->inputs) views.push_back(view(plan.links.base_id(id)));
}

}  // namespace ferrule

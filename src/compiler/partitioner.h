// Decides which backend runs each node, and has each backend make the steps for its nodes.
//
// The primary backend is the one that CompileOptions::backend names. A host step has no backend:
// the runtime runs it (runtime/host_step.h).
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <span>
#include "backends/backend.h"
#include "backends/registry.h"
#include "compiler/operator_options.h"
#include "ferrule/error.h"
#include "ferrule/model.h"

namespace ferrule {

/// The facts that decide which backend each operator of one graph goes to. All plans for the same
/// graph and shapes share them, so that stopping early or keeping a tensor moves no operator to
/// another backend.
struct RoutingState {
  /// False for a graph that If, While or Call runs.
  bool is_entry = true;
  bool is_loop_body = false;
  /// Whether devices take nodes whose shapes vary. Those shapes then follow from the call's inputs.
  bool devices_bind = false;
  /// By operator number.
  std::span<const OperatorOptions> operator_options;
  /// By operator number, the result of find_small_islands() (compiler/islands.h). The first plan,
  /// which is that of a whole run, fills it in.
  std::optional<std::vector<bool>> small_islands;
  /// Operators whose sums a rewrite may spread over several nodes. They stay in fp32, since only a
  /// finished sum may be rounded to fp16.
  std::set<int> split_operators;
};

/// An operator that does not run on the primary backend.
struct Fallback {
  int op = 0;
  /// Where it runs instead.
  std::string backend;
  std::string reason;
};

/// Why a device does not run a node whose shapes depend on data.
inline constexpr std::string_view kUnknownShapes = "its shapes are known only during a run";

/// The error for operators that `backend` refuses when the fallback is turned off.
Error refusal_error(const Graph& graph, const Backend& backend, std::span<const Fallback> refused);

/// The steps that the backends made for the nodes of one plan.
struct PartitionResult {
  std::vector<Step> steps;
  /// By step, the backend that made it. Null for a host step.
  std::vector<const Backend*> backends;
  /// In the order of the operators.
  std::vector<Fallback> fallbacks;
};

/// Owns a program's backends, in the order of backends_to_open(). A node is offered first to the
/// backend that it is assigned to, or else to the primary backend, and then to each later backend
/// of the processor until one accepts it.
class Partitioner {
 public:
  /// A non-null `primary` replaces the backend that `options` names.
  Partitioner(const Module& module, size_t entry, const CompileOptions& options,
              std::unique_ptr<Backend> primary);

  const Backend& primary() const noexcept { return *backends_[primary_].backend; }
  /// Whether one plan can serve many shapes on all the backends.
  bool binds_shapes() const noexcept;
  /// The state for the first plan of the module's graph of that number.
  RoutingState start_routing(size_t graph, bool is_entry) const;
  /// Routes each node of `whole`, and compiles each run of consecutive nodes that go to one device,
  /// or to the processor. If the fallback is turned off and any nodes are refused, throws and lists
  /// them all.
  PartitionResult make_steps(Partition whole, RoutingState& routing);

 private:
  struct OpenBackend {
    std::string name;
    bool is_device;
    std::unique_ptr<Backend> backend;
  };

  /// Where one node goes.
  struct Route {
    /// Null for an op that only the runtime can run.
    Backend* backend = nullptr;
    /// Why `backend` is not the primary one; empty if it is.
    std::string reason;
    /// Whether the node's first choice of backend refused it.
    bool is_refused = false;
    bool is_device = false;
  };

  /// The position in `backends_` of the assigned backend, or else of the primary one.
  size_t first_choice(const OperatorOptions& requested) const;
  /// Why the backend at `position` should not run `node`; nothing if it should.
  std::optional<std::string> refusal(size_t position, const Graph& graph, const Node& node,
                                     const RoutingState& routing) const;
  std::vector<bool> small_islands(const Partition& whole, bool is_entry) const;
  Route route(const Graph& graph, const Node& node, const RoutingState& routing) const;
  /// Moves the nodes whose results follow from the shapes out of `nodes`, into steps of `result`.
  void compile_shape_arithmetic(const Partition& whole, std::vector<NodeId>& nodes,
                                PartitionResult& result);
  void check_no_refusals(const Partition& whole, const std::vector<Route>& routes) const;
  std::vector<Step> compile_run(Partition part, std::span<const NodeId> run,
                                const std::vector<Route>& routes);

  /// The graphs that a While node runs.
  std::set<size_t> loop_bodies_;
  OperatorOptionTable operator_options_;
  bool may_fall_back_;

  std::vector<OpenBackend> backends_;
  /// The position of the primary backend in `backends_`.
  size_t primary_ = 0;
};

}  // namespace ferrule

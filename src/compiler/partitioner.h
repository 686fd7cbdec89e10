// Decides which backend runs each node, and has the backends compile their shares.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.h"
#include "backends/registry.h"
#include "compiler/operator_options.h"
#include "ferrule/model.h"

namespace ferrule {

/// What all the plans of one graph have in common, so that a stop or a kept tensor moves no
/// operator to another backend.
struct Routing {
  enum class Role : uint8_t { entry, subgraph, lone_node };
  Role role = Role::entry;
  /// These two are by operator number. The first plan, that of a whole run, finds the islands.
  std::vector<OperatorOptions> operator_options;
  std::optional<std::vector<bool>> small_islands;
  /// Those whose sums take several nodes. They stay in fp32: only a finished sum may be rounded.
  std::set<int> split_operators;
};

/// An operator that does not run on the program's own backend.
struct Fallback {
  int op = 0;
  /// Where it runs instead.
  std::string backend;
  std::string reason;
};

/// The steps that the backends made of some nodes.
struct Division {
  std::vector<Step> steps;
  /// By step, the backend that made it. Null for a host step.
  std::vector<const Backend*> backends;
  /// In the order of the operators.
  std::vector<Fallback> fallbacks;
};

/// Owns a program's backends, in the order of backend_types(). A node is offered to the backend
/// that it is assigned to, or else to the program's own, and then to each later one until one takes
/// it.
class Partitioner {
 public:
  /// `own` takes the place of the backend that `options` names, unless it is null.
  Partitioner(const Module& module, size_t entry, const CompileOptions& options,
              std::unique_ptr<Backend> own);

  const Backend& own() const noexcept { return *backends_[own_].backend; }
  /// For the entry graph, one of the module's own graphs, or one that isolate() has made.
  Routing start_routing(const Graph& graph, bool is_entry) const;
  /// Throws, listing them all, when nodes are refused and the fallback is turned off.
  Division divide(Partition whole, Routing& routing);

 private:
  struct OpenBackend {
    const BackendType* type;
    std::unique_ptr<Backend> backend;
  };

  struct Route {
    Backend* backend = nullptr;
    /// Why that is not the program's own backend.
    std::string reason;
    /// Whether it goes against what was asked for.
    bool is_refused = false;
  };

  /// A position in `backends_`.
  size_t first_choice(const OperatorOptions& requested) const;
  /// Why the backend at `position` is not to run `node`; nothing if it is.
  std::optional<std::string> refusal(size_t position, const Graph& graph, const Node& node,
                                     const Routing& routing) const;
  std::vector<bool> small_islands(const Partition& whole, Routing::Role role) const;
  Route route(const Graph& graph, const Node& node, const Routing& routing) const;
  void check_no_refusals(const Partition& whole, const std::vector<Route>& routes) const;

  const Module& module_;
  OperatorOptionTable operator_options_;
  bool may_fall_back_;
  /// Those that the options name, and the processor's backends that come after any of them.
  std::vector<OpenBackend> backends_;
  /// The position of the program's own.
  size_t own_ = 0;
};

}  // namespace ferrule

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

/// Whether the backend of that name runs on a GPU.
inline bool is_gpu_backend(std::string_view name) noexcept { return name == "vulkan"; }
/// Whether the options name such a backend, for the program or for some operators.
bool uses_gpu(const CompileOptions& options);

/// `options` for one of several backends that are compared. Those that have no use for the
/// precision that another is given get their own.
CompileOptions options_for(const std::string& backend, const std::vector<std::string>& all,
                           CompileOptions options);

/// Owns a program's backends. A node goes to the one that it is assigned to, or else to the
/// program's own; what a GPU refuses goes on to `cpu`, and what that refuses to `reference`.
class Partitioner {
 public:
  /// `own` takes the place of the backend that `options` names, unless it is null.
  Partitioner(const Module& module, size_t entry, const CompileOptions& options,
              std::unique_ptr<Backend> own);

  const Backend& own() const noexcept { return *own_; }
  /// For the entry graph, one of the module's own graphs, or one that isolate() has made.
  Routing start_routing(const Graph& graph, bool is_entry) const;
  /// Throws, listing them all, when nodes are refused and the fallback is turned off.
  Division divide(Partition whole, Routing& routing);

 private:
  struct Route {
    Backend* backend = nullptr;
    /// Why that is not the program's own backend.
    std::string reason;
    /// Whether it goes against what was asked for.
    bool is_refused = false;
  };

  void open(const std::string& name, CompileOptions options);
  Backend* first_choice(const OperatorOptions& requested) const;
  Route route(const Graph& graph, const Node& node, const Routing& routing) const;
  void check_no_refusals(const Partition& whole, const std::vector<Route>& routes) const;

  const Module& module_;
  OperatorOptionTable operator_options_;
  bool may_fall_back_;
  /// Null where the program has no use for one.
  std::unique_ptr<Backend> gpu_;
  std::unique_ptr<Backend> cpu_;
  std::unique_ptr<Backend> reference_;
  Backend* own_ = nullptr;
};

}  // namespace ferrule

// Finding which variables (state kept between runs) each operator uses.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace ferrule {

/// The variables that an operator reads and assigns, in its own nodes or in the graphs they call.
struct StateUse {
  /// Positions in Module::variables.
  using Slots = std::set<int32_t>;
  /// For a handle that is computed, and so may be any variable's.
  static constexpr int32_t kAny = -1;

  Slots reads;
  Slots writes;

  bool is_empty() const noexcept { return reads.empty() && writes.empty(); }
  void add(const StateUse& other);
  /// Whether the operator may assign one of `slots`.
  bool changes(const Slots& slots) const;
};

/// One entry for each operator of `graph`. `subgraphs` are the graphs of its validated module.
std::vector<StateUse> find_state_uses(const Graph& graph, std::span<const Graph> subgraphs);

/// Whether a run of some entry point may assign a variable that a later run reads. Variables that
/// only CALL_ONCE assigns, such as weights, hold the same values in every run and do not count.
bool carries_state(const Module& module);

}  // namespace ferrule

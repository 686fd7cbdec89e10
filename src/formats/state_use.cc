#include "formats/state_use.h"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/calls.h"
#include "ops/control/subgraphs.h"
#include "ops/control/variable.h"

namespace ferrule {
namespace {

class StateFinder {
 public:
  explicit StateFinder(std::span<const Graph> subgraphs) : subgraphs_(subgraphs) {}

  std::vector<StateUse> by_operator(const Graph& graph) {
    std::vector<StateUse> uses(graph.operators.size());
    std::map<TensorId, int32_t> handles;
    const auto slot_of = [&](TensorId handle) {
      if (const auto& constant = graph.tensor(handle).constant) {
        return constant->element_count() == 1 ? constant->values<int32_t>()[0] : StateUse::kAny;
      }
      return handles.contains(handle) ? handles[handle] : StateUse::kAny;
    };
    for (const Node& node : graph.nodes) {
      StateUse& use = uses[static_cast<size_t>(node.source_op)];
      if (const auto* handle = node.op.as<ops::VariableHandle>()) {
        handles[node.outputs[0]] = handle->slot;
      }
      if (node.op.is<ops::ReadVariable>()) use.reads.insert(slot_of(node.inputs[0]));
      if (node.op.is<ops::AssignVariable>()) use.writes.insert(slot_of(node.inputs[0]));
      for (const size_t subgraph : called_graphs(node)) use.add(of_graph(subgraph));
    }
    return uses;
  }

 private:
  const StateUse& of_graph(size_t number) {
    if (const auto known = totals_.find(number); known != totals_.end()) return known->second;
    StateUse total;
    for (const StateUse& use : by_operator(subgraphs_[number])) total.add(use);
    return totals_[number] = std::move(total);
  }

  std::span<const Graph> subgraphs_;
  std::map<size_t, StateUse> totals_;
};

}  // namespace

void StateUse::add(const StateUse& other) {
  reads.insert(other.reads.begin(), other.reads.end());
  writes.insert(other.writes.begin(), other.writes.end());
}

bool StateUse::changes(const Slots& slots) const {
  return !slots.empty() && std::ranges::any_of(writes, [&](int32_t slot) {
    return slot == kAny || slots.contains(kAny) || slots.contains(slot);
  });
}

std::vector<StateUse> find_state_uses(const Graph& graph, std::span<const Graph> subgraphs) {
  return StateFinder(subgraphs).by_operator(graph);
}

bool carries_state(const Module& module) {
  if (module.variables.empty()) return false;
  std::set<size_t> entries = {0};
  for (const Signature& signature : module.signatures) entries.insert(signature.graph);
  StateFinder finder(module.graphs);
  StateUse total;
  for (const size_t entry : entries) {
    const Graph& graph = module.graphs[entry];
    std::vector<StateUse> uses = finder.by_operator(graph);
    for (const Node& node : graph.nodes) {
      if (node.op.is<ops::CallOnce>()) uses[static_cast<size_t>(node.source_op)] = {};
    }
    for (const StateUse& use : uses) total.add(use);
  }
  return total.changes(total.reads);
}

}  // namespace ferrule

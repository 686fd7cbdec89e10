#include "compiler/partitioner.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/fail.h"
#include "base/interrupt.h"
#include "compiler/islands.h"
#include "graph/run_node.h"

namespace ferrule {
namespace {

constexpr std::string_view kTooLittleWork =
    "it has too little work around it to pay for the transfers";

/// The value of Partition::keeps_fp32, by NodeId.
std::vector<uint8_t> mark_fp32_nodes(const Graph& graph, const RoutingState& routing) {
  std::vector<uint8_t> marks;
  marks.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    const bool is_asked = routing.operator_options[static_cast<size_t>(node.source_op)].keeps_fp32;
    marks.push_back(is_asked || routing.split_operators.contains(node.source_op) ? 1 : 0);
  }
  return marks;
}

Step make_host_step(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  return {node.op.needs_host() ? "host" : "dynamic", {id}, node.inputs, node.outputs};
}

/// Sorts by operator, and keeps one entry for each, since an operator may be several nodes. A
/// backend's refusal is preferred to kTooLittleWork as the more informative reason.
void sort_fallbacks(std::vector<Fallback>& fallbacks) {
  std::ranges::stable_sort(fallbacks, {}, [](const Fallback& fallback) {
    return std::pair(fallback.op, fallback.reason == kTooLittleWork);
  });
  const auto repeats = std::ranges::unique(fallbacks, {}, &Fallback::op);
  fallbacks.erase(repeats.begin(), repeats.end());
}

}  // namespace

Partitioner::Partitioner(const Module& module, size_t entry, const CompileOptions& options,
                         std::unique_ptr<Backend> primary)
    : module_(module), operator_options_(module, entry, options), may_fall_back_(options.fallback) {
  std::set<std::string_view> named = {backend_type(options.backend).name};
  for (const Assignment& assignment : options.assign)
    named.insert(backend_type(assignment.backend).name);
  for (const BackendType& type : backend_types()) {
    const bool is_fallback = !backends_.empty() && !type.is_device;
    if (!is_fallback && !named.contains(type.name)) continue;
    CompileOptions its_options = options;
    its_options.backend = type.name;
    const bool is_primary = type.name == options.backend;
    if (is_primary) primary_ = backends_.size();
    backends_.push_back({&type, is_primary && primary ? std::exchange(primary, {})
                                                      : make_backend(its_options, module.file)});
  }
  if (options.precision == Precision::fp16 && !uses_device(options)) {
    fail(ErrorCode::unsupported, "the {} backend has no fp16; use fp32, or the {} backend",
         this->primary().name(), backend_types().front().name);
  }
}

size_t Partitioner::first_choice(const OperatorOptions& requested) const {
  if (requested.backend.empty()) return primary_;
  const auto is_requested = [&](const OpenBackend& open) {
    return open.type->name == requested.backend;
  };
  return static_cast<size_t>(std::ranges::find_if(backends_, is_requested) - backends_.begin());
}

RoutingState Partitioner::start_routing(const Graph& graph, bool is_entry) const {
  if (is_entry) return {RoutingState::Role::entry, operator_options_.of_entry()};
  // A graph that is not an element of `module_.graphs` comes from isolate().
  const std::less<const Graph*> before;
  const Graph* first = module_.graphs.data();
  if (before(&graph, first) || !before(&graph, first + module_.graphs.size())) {
    return {RoutingState::Role::isolated_node, {operator_options_.of_isolated_node(graph)}};
  }
  return {RoutingState::Role::subgraph,
          operator_options_.of_graph(static_cast<size_t>(&graph - first))};
}

std::optional<std::string> Partitioner::refusal(size_t position, const Graph& graph,
                                                const Node& node,
                                                const RoutingState& routing) const {
  const auto& [type, backend] = backends_[position];
  // A dynamic node is planned again for each shape, and a device would compile code each time.
  if (type->is_device &&
      (routing.role == RoutingState::Role::isolated_node || is_dynamic(graph, node))) {
    return "its shapes are known only during a run";
  }
  // The backend is asked during the run, when the node is planned with its real shapes.
  if (is_dynamic(graph, node)) return std::nullopt;
  if (std::optional<std::string> reason = backend->refusal(graph, node)) {
    return position == primary_ ? *reason
                                : fmt::format("{} refuses it: {}", backend->name(), *reason);
  }
  const auto op = static_cast<size_t>(node.source_op);
  const bool is_assigned = !routing.operator_options[op].backend.empty();
  if (type->is_device && !is_assigned && (*routing.small_islands)[op])
    return std::string(kTooLittleWork);
  return std::nullopt;
}

Partitioner::Route Partitioner::route(const Graph& graph, const Node& node,
                                      const RoutingState& routing) const {
  if (node.op.needs_host()) return {};
  size_t position = first_choice(routing.operator_options[static_cast<size_t>(node.source_op)]);
  Route route{.reason = position == primary_ ? "" : "it is assigned there"};
  // The last backend is not asked: it is the reference, which accepts every node.
  for (; position + 1 < backends_.size(); ++position) {
    std::optional<std::string> reason = refusal(position, graph, node, routing);
    if (!reason) break;
    if (!route.is_refused) route.reason = std::move(*reason);
    route.is_refused = true;
  }
  route.backend = backends_[position].backend.get();
  return route;
}

std::vector<bool> Partitioner::small_islands(const Partition& whole,
                                             RoutingState::Role role) const {
  if (!backends_[primary_].type->is_device || !may_fall_back_)
    return std::vector<bool>(whole.graph.operators.size());
  const auto host = std::ranges::find(backends_, false,
                                      [](const OpenBackend& open) { return open.type->is_device; });
  return find_small_islands(whole, primary(), *host->backend, role == RoutingState::Role::entry);
}

void Partitioner::check_no_refusals(const Partition& whole,
                                    const std::vector<Route>& routes) const {
  std::string list;
  for (const NodeId id : whole.nodes) {
    const Route& route = routes[index_of(id)];
    if (!route.is_refused) continue;
    list += fmt::format(
        "\n  {}: {}", describe_operator(whole.graph, whole.graph.node(id).source_op), route.reason);
  }
  if (list.empty()) return;
  fail(ErrorCode::unsupported,
       "the {} backend cannot run these operators, and the fallback is turned off:{}",
       primary().name(), list);
}

PartitionResult Partitioner::make_steps(Partition whole, RoutingState& routing) {
  const Graph& graph = whole.graph;
  const std::vector<uint8_t> keeps_fp32 = mark_fp32_nodes(graph, routing);
  whole.keeps_fp32 = keeps_fp32;
  if (!routing.small_islands) routing.small_islands = small_islands(whole, routing.role);
  PartitionResult result;
  std::vector<Route> routes(graph.nodes.size());
  for (const NodeId id : whole.nodes) {
    check_interrupt();
    const Route& found = routes[index_of(id)] = route(graph, graph.node(id), routing);
    if (found.backend == nullptr || found.backend == &primary()) continue;
    for (const int op : operators_of(graph.node(id))) {
      result.fallbacks.push_back({op, std::string(found.backend->name()), found.reason});
    }
  }
  if (!may_fall_back_) check_no_refusals(whole, routes);
  sort_fallbacks(result.fallbacks);

  const auto reason_for = [&](const Step& step) {
    const Route& taken = routes[index_of(step.nodes.front())];
    return taken.backend == &primary() ? std::string() : taken.reason;
  };
  // Null for a node that becomes a host step.
  const auto backend_of = [&](NodeId id) {
    return runs_on_host(graph, graph.node(id)) ? nullptr : routes[index_of(id)].backend;
  };
  for (auto first = whole.nodes.begin(); first != whole.nodes.end();) {
    Backend* const backend = backend_of(*first);
    const auto last = std::find_if(first + 1, whole.nodes.end(), [&](NodeId id) {
      return backend == nullptr || backend_of(id) != backend;
    });
    Partition part = whole;
    part.nodes = {first, last};
    for (Step& step : backend == nullptr ? std::vector{make_host_step(graph, *first)}
                                         : backend->join(backend->compile(part), part)) {
      step.fallback_reason = reason_for(step);
      for (Step& joined : step.parts) joined.fallback_reason = reason_for(joined);
      result.steps.push_back(std::move(step));
      result.backends.push_back(backend);
    }
    first = last;
  }
  return result;
}

}  // namespace ferrule

#include "compiler/partitioner.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "backends/registry.h"
#include "base/fail.h"
#include "compiler/islands.h"
#include "graph/run_node.h"

namespace ferrule {
namespace {

constexpr std::string_view kTooLittleWork =
    "it has too little work around it to pay for the transfers";

/// By NodeId, as Partition::keeps_fp32 wants them.
std::vector<uint8_t> mark_fp32_nodes(const Graph& graph, const Routing& routing) {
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

/// Keeps one entry for each operator, which may be several nodes. A refusal explains the most.
void sort_fallbacks(std::vector<Fallback>& fallbacks) {
  std::ranges::stable_sort(fallbacks, {}, [](const Fallback& fallback) {
    return std::pair(fallback.op, fallback.reason == kTooLittleWork);
  });
  const auto repeats = std::ranges::unique(fallbacks, {}, &Fallback::op);
  fallbacks.erase(repeats.begin(), repeats.end());
}

}  // namespace

bool uses_gpu(const CompileOptions& options) {
  return is_gpu_backend(options.backend) ||
         std::ranges::any_of(options.assign, is_gpu_backend, &Assignment::backend);
}

CompileOptions options_for(const std::string& backend, const std::vector<std::string>& all,
                           CompileOptions options) {
  options.backend = backend;
  if (!uses_gpu(options) && std::ranges::any_of(all, is_gpu_backend)) {
    options.precision = Precision::fp32;
  }
  return options;
}

Partitioner::Partitioner(const Module& module, size_t entry, const CompileOptions& options,
                         std::unique_ptr<Backend> own)
    : module_(module), operator_options_(module, entry, options), may_fall_back_(options.fallback) {
  std::unique_ptr<Backend>& slot = is_gpu_backend(options.backend) ? gpu_
                                   : options.backend == "cpu"      ? cpu_
                                                                   : reference_;
  slot = own ? std::move(own) : make_backend(options, module.file);
  own_ = slot.get();
  for (const Assignment& assignment : options.assign) open(assignment.backend, options);
  if (gpu_) open("cpu", options);
  open("reference", options);
  if (!gpu_ && options.precision == Precision::fp16) {
    fail(ErrorCode::unsupported, "the {} backend has no fp16; use fp32, or the vulkan backend",
         own_->name());
  }
}

void Partitioner::open(const std::string& name, CompileOptions options) {
  if (!name.empty() && first_choice({name}) != nullptr) return;
  options.backend = name;
  if (!is_gpu_backend(name)) options.precision = Precision::fp32;
  std::unique_ptr<Backend> backend = make_backend(options, module_.file);
  (is_gpu_backend(name) ? gpu_ : name == "cpu" ? cpu_ : reference_) = std::move(backend);
}

Backend* Partitioner::first_choice(const OperatorOptions& requested) const {
  if (requested.backend.empty()) return own_;
  if (is_gpu_backend(requested.backend)) return gpu_.get();
  if (requested.backend == "cpu") return cpu_.get();
  return requested.backend == "reference" ? reference_.get() : nullptr;
}

Routing Partitioner::start_routing(const Graph& graph, bool is_entry) const {
  if (is_entry) return {Routing::Role::entry, operator_options_.of_entry()};
  const std::less<const Graph*> before;
  const Graph* first = module_.graphs.data();
  if (before(&graph, first) || !before(&graph, first + module_.graphs.size())) {
    return {Routing::Role::lone_node, {operator_options_.of_lone_node(graph)}};
  }
  return {Routing::Role::subgraph, operator_options_.of_graph(static_cast<size_t>(&graph - first))};
}

Partitioner::Route Partitioner::route(const Graph& graph, const Node& node,
                                      const Routing& routing) const {
  if (node.op.needs_host()) return {};
  const auto op = static_cast<size_t>(node.source_op);
  const OperatorOptions& requested = routing.operator_options[op];
  Route route{first_choice(requested)};
  if (route.backend != own_) route.reason = "it is assigned there";
  const auto pass_on = [&](std::string reason) {
    if (!route.is_refused) route.reason = std::move(reason);
    route.is_refused = true;
    route.backend = route.backend == gpu_.get() ? cpu_.get() : reference_.get();
  };
  if (route.backend == gpu_.get()) {
    // Such a node is planned alone for each shape, and a GPU would need new pipelines each time.
    if (routing.role == Routing::Role::lone_node || is_dynamic(graph, node)) {
      pass_on("its shapes are known only during a run");
    } else if (requested.backend.empty() && (*routing.small_islands)[op] &&
               !gpu_->refusal(graph, node)) {
      pass_on(std::string(kTooLittleWork));
    }
  }
  if (is_dynamic(graph, node)) return route;
  while (std::optional<std::string> refusal = route.backend->refusal(graph, node)) {
    if (route.backend == reference_.get()) break;
    pass_on(route.backend == own_
                ? std::move(*refusal)
                : fmt::format("{} refuses it: {}", route.backend->name(), *refusal));
  }
  return route;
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
       "the {} backend cannot run these operators, and the fallback is turned off:{}", own_->name(),
       list);
}

Division Partitioner::divide(Partition whole, Routing& routing) {
  const Graph& graph = whole.graph;
  const std::vector<uint8_t> keeps_fp32 = mark_fp32_nodes(graph, routing);
  whole.keeps_fp32 = keeps_fp32;
  if (!routing.small_islands) {
    routing.small_islands =
        own_ == gpu_.get() && may_fall_back_
            ? find_small_islands(whole, *gpu_, *cpu_, routing.role == Routing::Role::entry)
            : std::vector<bool>(graph.operators.size());
  }
  Division division;
  std::vector<Route> routes(graph.nodes.size());
  for (const NodeId id : whole.nodes) {
    const Route& found = routes[index_of(id)] = route(graph, graph.node(id), routing);
    if (found.backend == nullptr || found.backend == own_) continue;
    for (const int op : operators_of(graph.node(id))) {
      division.fallbacks.push_back({op, std::string(found.backend->name()), found.reason});
    }
  }
  if (!may_fall_back_) check_no_refusals(whole, routes);
  sort_fallbacks(division.fallbacks);

  const auto reason_for = [&](const Step& step) {
    const Route& taken = routes[index_of(step.nodes.front())];
    return taken.backend == own_ ? std::string() : taken.reason;
  };
  const auto planner_of = [&](NodeId id) {
    return runs_on_host(graph, graph.node(id)) ? nullptr : routes[index_of(id)].backend;
  };
  for (auto first = whole.nodes.begin(); first != whole.nodes.end();) {
    Backend* const backend = planner_of(*first);
    const auto last = std::find_if(first + 1, whole.nodes.end(), [&](NodeId id) {
      return backend == nullptr || planner_of(id) != backend;
    });
    Partition part = whole;
    part.nodes = {first, last};
    for (Step& step : backend == nullptr ? std::vector{make_host_step(graph, *first)}
                                         : backend->join(backend->compile(part), part)) {
      step.fallback_reason = reason_for(step);
      for (Step& piece : step.parts) piece.fallback_reason = reason_for(piece);
      division.steps.push_back(std::move(step));
      division.backends.push_back(backend);
    }
    first = last;
  }
  return division;
}

}  // namespace ferrule

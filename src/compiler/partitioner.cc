#include "compiler/partitioner.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/interrupt.h"
#include "compiler/islands.h"
#include "graph/symbolic/shape_values.h"
#include "ops/control/subgraphs.h"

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

/// Such a node has next to no work. A free dimension's placeholder of 1 often leads to one, so it
/// does not count as a fallback.
bool has_empty_tensor(const Graph& graph, const Node& node) {
  const auto is_empty = [&](TensorId id) {
    return is_computed(graph, id) && graph.info(id).shape.element_count() == 0;
  };
  return std::ranges::any_of(node.inputs, is_empty) || std::ranges::any_of(node.outputs, is_empty);
}

Step make_host_step(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  return {"host", {id}, node.inputs, node.outputs};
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

Error refusal_error(const Graph& graph, const Backend& backend, std::span<const Fallback> refused) {
  std::string message = fmt::format(
      "the {} backend cannot run these operators, and the fallback is turned off:", backend.name());
  for (const Fallback& each : refused)
    message += fmt::format("\n  {}: {}", describe_operator(graph, each.op), each.reason);
  return {ErrorCode::unsupported, message};
}

Partitioner::Partitioner(const Module& module, size_t entry, const CompileOptions& options,
                         std::unique_ptr<Backend> primary)
    : operator_options_(module, entry, options), may_fall_back_(options.fallback) {
  for (const Graph& graph : module.graphs) {
    for (const Node& node : graph.nodes) {
      if (const auto* loop = node.op.as<ops::While>()) loop_bodies_.insert(loop->body_graph);
    }
  }
  for (const std::string& name : backends_to_open(options)) {
    CompileOptions its_options = options;
    its_options.backend = name;
    const bool is_primary = name == options.backend;
    if (is_primary) primary_ = backends_.size();
    backends_.push_back(
        {name, is_device_backend(name),
         is_primary && primary ? std::exchange(primary, {}) : make_backend(its_options, &module)});
  }
  if (options.precision == Precision::fp16 && !has_fp16(options)) {
    fail(ErrorCode::unsupported, "the {} backend has no fp16; use fp32, or the vulkan backend",
         this->primary().name());
  }
}

size_t Partitioner::first_choice(const OperatorOptions& requested) const {
  if (requested.backend.empty()) return primary_;
  const auto is_requested = [&](const OpenBackend& open) { return open.name == requested.backend; };
  return static_cast<size_t>(std::ranges::find_if(backends_, is_requested) - backends_.begin());
}

bool Partitioner::binds_shapes() const noexcept {
  return std::ranges::all_of(backends_, [](const OpenBackend& open) {
    return !open.is_device || open.backend->binds_shapes();
  });
}

RoutingState Partitioner::start_routing(size_t graph, bool is_entry) const {
  return {.is_entry = is_entry,
          .is_loop_body = loop_bodies_.contains(graph),
          .operator_options = operator_options_.of_graph(graph)};
}

std::optional<std::string> Partitioner::refusal(size_t position, const Graph& graph,
                                                const Node& node,
                                                const RoutingState& routing) const {
  const auto& [name, is_device, backend] = backends_[position];
  if (is_device && !routing.devices_bind &&
      (is_symbolic(graph, node) || node.op.is<ops::ShapeValues>())) {
    return std::string(kUnknownShapes);
  }
  if (std::optional<std::string> reason = backend->refusal(graph, node)) {
    return position == primary_ ? *reason
                                : fmt::format("{} refuses it: {}", backend->name(), *reason);
  }
  const auto op = static_cast<size_t>(node.source_op);
  const bool is_assigned = !routing.operator_options[op].backend.empty();
  if (is_device && !is_assigned && (*routing.small_islands)[op]) return std::string(kTooLittleWork);
  return std::nullopt;
}

Partitioner::Route Partitioner::route(const Graph& graph, const Node& node,
                                      const RoutingState& routing) const {
  if (node.op.needs_host()) return {};
  size_t position = first_choice(routing.operator_options[static_cast<size_t>(node.source_op)]);
  Route route{.reason = position == primary_ ? "" : "it is assigned there"};
  // The last backend is not asked: it is the reference, which accepts every node.
  for (; position + 1 < backends_.size(); ++position) {
    if (route.is_refused && backends_[position].is_device) continue;
    std::optional<std::string> reason = refusal(position, graph, node, routing);
    if (!reason) break;
    if (!route.is_refused) route.reason = std::move(*reason);
    route.is_refused = true;
  }
  route.backend = backends_[position].backend.get();
  route.is_device = backends_[position].is_device;
  return route;
}

std::vector<bool> Partitioner::small_islands(const Partition& whole, bool is_entry) const {
  if (!backends_[primary_].is_device || !may_fall_back_)
    return std::vector<bool>(whole.graph.numbered_operators().size());
  const auto host =
      std::ranges::find(backends_, false, [](const OpenBackend& open) { return open.is_device; });
  return find_small_islands(whole, primary(), *host->backend, is_entry);
}

void Partitioner::check_no_refusals(const Partition& whole,
                                    const std::vector<Route>& routes) const {
  std::vector<Fallback> refused;
  for (const NodeId id : whole.nodes) {
    const Route& route = routes[index_of(id)];
    if (route.is_refused && !has_empty_tensor(whole.graph, whole.graph.node(id)))
      refused.push_back({.op = whole.graph.node(id).source_op, .reason = route.reason});
  }
  sort_fallbacks(refused);
  if (!refused.empty()) throw refusal_error(whole.graph, primary(), refused);
}

/// With fixed shapes these nodes would have been folded, so they are no fallbacks. They run first,
/// once for each set of shapes, and so do not cut the device's work in two.
void Partitioner::compile_shape_arithmetic(const Partition& whole, std::vector<NodeId>& nodes,
                                           PartitionResult& result) {
  const Graph& graph = whole.graph;
  std::vector<bool> follows(graph.tensors.size());
  const auto is_known = [&](TensorId id) {
    return !is_computed(graph, id) || follows[index_of(id)];
  };
  const auto is_following = [&](TensorId id) {
    return id != TensorId::none && follows[index_of(id)];
  };
  std::vector<NodeId> arithmetic;
  std::vector<Route> routes(graph.nodes.size());
  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    const bool reads_shapes =
        node.op.is<ops::ShapeValues>() || std::ranges::any_of(node.inputs, is_following);
    if (!reads_shapes || node.op.needs_host() || !std::ranges::all_of(node.inputs, is_known))
      continue;
    for (const TensorId output : node.outputs) follows[index_of(output)] = true;
    const auto taker =
        std::find_if(backends_.begin(), backends_.end() - 1, [&](const OpenBackend& open) {
          return !open.is_device && !open.backend->refusal(graph, node);
        });
    routes[index_of(id)] = {taker->backend.get(), "its result follows from the shapes"};
    arithmetic.push_back(id);
  }
  std::erase_if(nodes, [&](NodeId id) { return routes[index_of(id)].backend != nullptr; });
  for (Step& step : compile_run(whole, arithmetic, routes)) {
    result.backends.push_back(routes[index_of(step.nodes.front())].backend);
    result.steps.push_back(std::move(step));
  }
}

PartitionResult Partitioner::make_steps(Partition whole, RoutingState& routing) {
  const Graph& graph = whole.graph;
  const std::vector<uint8_t> keeps_fp32 = mark_fp32_nodes(graph, routing);
  whole.keeps_fp32 = keeps_fp32;
  PartitionResult result;
  std::vector<NodeId> nodes(whole.nodes.begin(), whole.nodes.end());
  if (routing.devices_bind) compile_shape_arithmetic(whole, nodes, result);
  whole.nodes = nodes;
  if (!routing.small_islands) routing.small_islands = small_islands(whole, routing.is_entry);
  std::vector<Route> routes(graph.nodes.size());
  for (const NodeId id : whole.nodes) {
    check_interrupt();
    const Route& found = routes[index_of(id)] = route(graph, graph.node(id), routing);
    if (found.backend == nullptr || found.backend == &primary()) continue;
    if (backends_[primary_].is_device && has_empty_tensor(graph, graph.node(id))) continue;
    for (const int op : operators_of(graph.node(id))) {
      result.fallbacks.push_back({op, std::string(found.backend->name()), found.reason});
    }
  }
  if (!may_fall_back_) check_no_refusals(whole, routes);
  sort_fallbacks(result.fallbacks);

  // Null for a node that becomes a host step.
  const auto backend_of = [&](NodeId id) { return routes[index_of(id)].backend; };
  const auto go_together = [&](NodeId a, NodeId b) {
    if (backend_of(a) == nullptr || backend_of(b) == nullptr) return false;
    return backend_of(a) == backend_of(b) ||
           !(routes[index_of(a)].is_device || routes[index_of(b)].is_device);
  };
  for (auto first = whole.nodes.begin(); first != whole.nodes.end();) {
    const auto last = std::find_if(first + 1, whole.nodes.end(),
                                   [&](NodeId id) { return !go_together(*first, id); });
    for (Step& step : backend_of(*first) == nullptr ? std::vector{make_host_step(graph, *first)}
                                                    : compile_run(whole, {first, last}, routes)) {
      result.backends.push_back(backend_of(step.nodes.front()));
      result.steps.push_back(std::move(step));
    }
    first = last;
  }
  return result;
}

/// The backends of the processor share its memory, so each takes all its nodes of the run at once.
/// A fallback node, such as one that makes a mask, then does not keep its neighbours from fusing.
std::vector<Step> Partitioner::compile_run(Partition part, std::span<const NodeId> run,
                                           const std::vector<Route>& routes) {
  const auto explain = [&](Step& step) {
    const Route& taken = routes[index_of(step.nodes.front())];
    step.fallback_reason = taken.backend == &primary() ? std::string() : taken.reason;
  };
  std::vector<Step> steps;
  for (const auto& [name, is_device, backend] : backends_) {
    std::vector<NodeId> own;
    std::ranges::copy_if(run, std::back_inserter(own), [&, taker = backend.get()](NodeId id) {
      return routes[index_of(id)].backend == taker;
    });
    if (own.empty()) continue;
    part.nodes = own;
    for (Step& step : backend->join(backend->compile(part), part)) {
      explain(step);
      std::ranges::for_each(step.parts, explain);
      steps.push_back(std::move(step));
    }
    if (own.size() == run.size()) return steps;
  }
  std::ranges::sort(steps, {}, [](const Step& step) { return step.nodes.back(); });
  return steps;
}

}  // namespace ferrule

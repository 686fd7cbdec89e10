#include "diff/per_operator/operator_check.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "base/fail.h"
#include "diff/core/drift.h"
#include "diff/core/parts.h"
#include "graph/calls.h"
#include "graph/run_node.h"
#include "ops/control/variable.h"
#include "ops/core/error_bound.h"
#include "ops/elementwise/unary.h"

namespace ferrule::verify {
namespace {

/// The share of its peak by which flipped roundings, in a loop of dynamic-range layers, may move an
/// opaque operator's result. It is chosen, not derived: one flip moves a value by 1/255 of its
/// row's range.
constexpr double kFlipLimit = 0.05;

bool node_can_flip(const Module& module, const Graph& graph, const Node& node,
                   std::set<size_t>& seen) {
  return rounds_floats(graph, node) || std::ranges::any_of(called_graphs(node), [&](size_t number) {
           const Graph& subgraph = module.graphs[number];
           return seen.insert(number).second &&
                  std::ranges::any_of(subgraph.nodes, [&](const Node& inner) {
                    return node_can_flip(module, subgraph, inner, seen);
                  });
         });
}

bool is_opaque(const OperatorView& view, int op) {
  return view.at(op).inherits_state || std::ranges::any_of(view.at(op).nodes, [&](NodeId id) {
           const Op& kind = view.graph().node(id).op;
           return kind.needs_host() && !kind.is<ops::ReadVariable, ops::AssignVariable>();
         });
}

/// An operator such as QLinearConv is defined on floats that it rounds in the end, so a correct
/// implementation may be a step off where those floats are near a tie. Any other way of rounding is
/// off far more often.
bool only_ties_differ(const OperatorView& view, int op, const CheckResult& outcome) {
  constexpr int64_t kElementsPerTie = 1000;
  const OperatorView::Operator& own = view.at(op);
  const auto is_real = [&](TensorId id) { return is_float(view.graph().info(id).dtype); };
  return outcome.error == 1 && outcome.map &&
         outcome.map->wrong <= 1 + outcome.map->shape.element_count() / kElementsPerTie &&
         std::ranges::none_of(own.inputs, is_real) && std::ranges::none_of(own.outputs, is_real) &&
         can_flip(view, op);
}

/// Runtimes compute these functions from one another, as exp(x) - 1 or after a shift, which is
/// accurate relative to 1 and not to a small result.
bool has_transcendental(const OperatorView& view, int op) {
  return std::ranges::any_of(view.at(op).nodes, [&](NodeId id) {
    using enum ops::UnaryKind;
    const auto* unary = view.graph().node(id).op.as<ops::Unary>();
    return unary != nullptr &&
           std::ranges::count(std::array{logistic, tanh, erf, elu, expm1, log}, unary->kind) > 0;
  });
}

CheckResult check_opaque(const OperatorView& view, int op, std::span<const TensorId> ids,
                         const LiveTensors& expected, std::span<const Tensor> actual) {
  const Graph& graph = view.graph();
  const auto check_all = [&](double share) {
    CheckResult outcome;
    for (size_t i = 0; i < ids.size(); ++i) {
      const Tensor& wanted = expected[ids[i]];
      Tolerance tolerance;
      if (is_float(wanted.dtype()))
        tolerance = share_of_each_part(view.labels(ids[i]), wanted, share);
      if (wanted.dtype() == DType::complex64) tolerance.absolute = share * peak(wanted);
      outcome.merge(check_tensor(graph.tensor(ids[i]), wanted, actual[i], tolerance));
    }
    return outcome;
  };
  CheckResult outcome = check_all(kDriftLimit);
  if (!outcome.failed() || !can_flip(view, op)) return outcome;
  outcome = check_all(kFlipLimit);
  if (!outcome.failed()) outcome.status = DiffStatus::warn;
  return outcome;
}

/// Bounds are derived on static shapes, so this copies the nodes with the shapes of their values.
CheckResult check_dynamic(const Group& group, const LiveTensors& expected,
                          std::span<const Tensor> actual) {
  const Graph& graph = expected.graph();
  Graph static_graph;
  std::map<TensorId, TensorId> copies;
  const auto copy = [&](TensorId& id) {
    if (id == TensorId::none) return;
    const auto [entry, is_new] =
        copies.try_emplace(id, static_cast<TensorId>(static_graph.tensors.size()));
    if (is_new) {
      TensorDef& tensor = static_graph.tensors.emplace_back(graph.tensor(id));
      tensor.info.shape = expected[id].shape();
      tensor.dynamic = false;
    }
    id = entry->second;
  };
  std::vector<NodeId> nodes;
  for (const NodeId id : group.nodes) {
    nodes.push_back(static_cast<NodeId>(nodes.size()));
    Node& node = static_graph.nodes.emplace_back(graph.node(id));
    std::ranges::for_each(node.inputs, copy);
    std::ranges::for_each(node.outputs, copy);
  }
  std::vector<TensorId> outputs(group.outputs.begin(), group.outputs.end());
  std::ranges::for_each(outputs, copy);
  LiveTensors values(static_graph);
  for (const auto& [original, id] : copies) {
    if (is_computed(graph, original)) values.put(id, expected[original]);
  }
  return check_group({.nodes = nodes, .outputs = outputs, .floor = group.floor}, values, actual,
                     {});
}

}  // namespace

bool can_flip(const OperatorView& view, int op) {
  std::set<size_t> seen;
  return std::ranges::any_of(view.at(op).nodes, [&](NodeId id) {
    return node_can_flip(view.module(), view.graph(), view.graph().node(id), seen);
  });
}

CheckResult check_operator_outputs(const OperatorView& view, int op, std::span<const TensorId> ids,
                                   const LiveTensors& expected, std::span<const Tensor> actual,
                                   const std::optional<Tolerance>& tolerance, double floor) {
  const Graph& graph = view.graph();
  for (size_t i = 0; i < ids.size(); ++i) {
    if (expected[ids[i]].shape() == actual[i].shape()) continue;
    return check_tensor(graph.tensor(ids[i]), expected[ids[i]], actual[i]);
  }
  Group group{.nodes = view.at(op).nodes, .outputs = ids, .floor = floor};
  if (tolerance) return check_group(group, expected, actual, tolerance);
  if (is_opaque(view, op)) return check_opaque(view, op, ids, expected, actual);
  const auto dynamic = [&](NodeId id) { return is_dynamic(graph, graph.node(id)); };
  const auto check_bounds = [&] {
    return std::ranges::any_of(group.nodes, dynamic) ? check_dynamic(group, expected, actual)
                                                     : check_group(group, expected, actual, {});
  };
  CheckResult outcome = check_bounds();
  if (!outcome.failed()) return outcome;
  if (has_transcendental(view, op)) {
    group.floor += ops::kPolynomialError;
    outcome = check_bounds();
  }
  if (!outcome.failed() || only_ties_differ(view, op, outcome)) {
    outcome.status = DiffStatus::warn;
  }
  return outcome;
}

std::string describe_shapes(std::span<const TensorId> ids, const LiveTensors& expected,
                            std::span<const Tensor> actual) {
  for (size_t i = 0; i < ids.size(); ++i) {
    if (expected[ids[i]].shape() == actual[i].shape()) continue;
    return fmt::format(" It gives the shape {} for {}.", to_string(actual[i].shape()),
                       to_string(expected[ids[i]].shape()));
  }
  return {};
}

void report_nested(const OperatorView& view, int op, size_t subgraph, const Findings& inner,
                   Findings& findings) {
  for (const OperatorDiff& row : inner.report().ops) {
    if (!row.isolated_error) continue;
    findings.record_isolated(std::span(&op, 1), {row.status, *row.isolated_error, row.worst});
  }
  if (!inner.fault()) return;
  Fault fault = *inner.fault();
  OperatorDiff& row = findings.report().ops[static_cast<size_t>(op)];
  if (!row.subgraph) {
    row.subgraph = static_cast<int>(subgraph);
    if (!fault.ops.empty()) row.inner_op = fault.ops.front();
  }
  fault.what = fmt::format("{}, in subgraph {}: {}", describe_operator(view.graph(), op), subgraph,
                           fault.what);
  fault.ops = {op};
  findings.blame(std::move(fault));
}

}  // namespace ferrule::verify

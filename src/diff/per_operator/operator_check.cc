#include "diff/per_operator/operator_check.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "base/fail.h"
#include "diff/core/drift.h"
#include "graph/calls.h"
#include "graph/run_node.h"
#include "ops/control/variable.h"
#include "ops/core/error_budget.h"
#include "ops/elementwise/unary.h"

namespace ferrule::verify {
namespace {

/// The share of its peak by which flipped roundings, in a loop of dynamic-range layers, may move an
/// opaque operator's result. Chosen: one flip moves a value by 1/255 of its row's range.
constexpr double kFlipLimit = 0.05;

bool node_can_flip(const Module& module, const Graph& graph, const Node& node,
                   std::set<size_t>& seen) {
  return rounds_floats(graph, node) || std::ranges::any_of(called_graphs(node), [&](size_t number) {
           const Graph& callee = module.graphs[number];
           return seen.insert(number).second &&
                  std::ranges::any_of(callee.nodes, [&](const Node& inner) {
                    return node_can_flip(module, callee, inner, seen);
                  });
         });
}

bool is_opaque(const Subject& subject, int op) {
  return subject.at(op).inherits_state || std::ranges::any_of(subject.at(op).nodes, [&](NodeId id) {
           const Op& kind = subject.graph().node(id).op;
           return kind.needs_host() && !kind.is<ops::ReadVariable, ops::AssignVariable>();
         });
}

/// An operator such as QLinearConv is defined on floats that it rounds in the end, so a correct one
/// may be a step off where those are near a tie. Any other way of rounding is off far more often.
bool only_ties_differ(const Subject& subject, int op, const Judgement& judgement) {
  constexpr int64_t kElementsPerTie = 1000;
  const Subject::Operator& own = subject.at(op);
  const auto is_real = [&](TensorId id) { return is_float(subject.graph().info(id).dtype); };
  return judgement.error == 1 && judgement.map &&
         judgement.map->wrong <= 1 + judgement.map->shape.element_count() / kElementsPerTie &&
         std::ranges::none_of(own.inputs, is_real) && std::ranges::none_of(own.outputs, is_real) &&
         can_flip(subject, op);
}

/// Runtimes compute these from one another, as exp(x) - 1 or after a shift, which is accurate
/// relative to 1 and not to a small result.
bool has_curve(const Subject& subject, int op) {
  return std::ranges::any_of(subject.at(op).nodes, [&](NodeId id) {
    using enum ops::UnaryKind;
    const auto* unary = subject.graph().node(id).op.as<ops::Unary>();
    return unary != nullptr &&
           std::ranges::count(std::array{logistic, tanh, erf, elu, expm1, log}, unary->kind) > 0;
  });
}

Judgement judge_opaque(const Subject& subject, int op, std::span<const TensorId> ids,
                       const LiveTensors& expected, std::span<const Tensor> actual) {
  const Graph& graph = subject.graph();
  const auto judge_all = [&](double share) {
    Judgement judgement;
    for (size_t i = 0; i < ids.size(); ++i) {
      const Tensor& wanted = expected[ids[i]];
      const bool is_inexact = is_float(wanted.dtype()) || wanted.dtype() == DType::complex64;
      judgement.merge(judge_tensor(graph.tensor(ids[i]), wanted, actual[i],
                                   {.absolute = is_inexact ? share * peak(wanted) : 0}));
    }
    return judgement;
  };
  Judgement judgement = judge_all(kDriftLimit);
  if (!judgement.failed() || !can_flip(subject, op)) return judgement;
  judgement = judge_all(kFlipLimit);
  if (!judgement.failed()) judgement.status = DiffStatus::warn;
  return judgement;
}

/// Bounds are derived on static shapes, so this copies the nodes with the shapes of their values.
Judgement judge_dynamic(const Group& group, const LiveTensors& expected,
                        std::span<const Tensor> actual) {
  const Graph& graph = expected.graph();
  Graph settled;
  std::map<TensorId, TensorId> copies;
  const auto copy = [&](TensorId& id) {
    if (id == TensorId::none) return;
    const auto [entry, is_new] =
        copies.try_emplace(id, static_cast<TensorId>(settled.tensors.size()));
    if (is_new) {
      TensorDef& tensor = settled.tensors.emplace_back(graph.tensor(id));
      tensor.info.shape = expected[id].shape();
      tensor.dynamic = false;
    }
    id = entry->second;
  };
  std::vector<NodeId> nodes;
  for (const NodeId id : group.nodes) {
    nodes.push_back(static_cast<NodeId>(nodes.size()));
    Node& node = settled.nodes.emplace_back(graph.node(id));
    std::ranges::for_each(node.inputs, copy);
    std::ranges::for_each(node.outputs, copy);
  }
  std::vector<TensorId> outputs(group.outputs.begin(), group.outputs.end());
  std::ranges::for_each(outputs, copy);
  LiveTensors values(settled);
  for (const auto& [original, id] : copies) {
    if (is_computed(graph, original)) values.put(id, expected[original]);
  }
  return judge_group({.nodes = nodes, .outputs = outputs, .floor = group.floor}, values, actual,
                     {});
}

}  // namespace

bool can_flip(const Subject& subject, int op) {
  std::set<size_t> seen;
  return std::ranges::any_of(subject.at(op).nodes, [&](NodeId id) {
    return node_can_flip(subject.module(), subject.graph(), subject.graph().node(id), seen);
  });
}

Judgement judge_operator(const Subject& subject, int op, std::span<const TensorId> ids,
                         const LiveTensors& expected, std::span<const Tensor> actual,
                         const std::optional<Allowance>& tolerance, double floor) {
  const Graph& graph = subject.graph();
  for (size_t i = 0; i < ids.size(); ++i) {
    if (expected[ids[i]].shape() == actual[i].shape()) continue;
    return judge_tensor(graph.tensor(ids[i]), expected[ids[i]], actual[i]);
  }
  Group group{.nodes = subject.at(op).nodes, .outputs = ids, .floor = floor};
  if (tolerance) return judge_group(group, expected, actual, tolerance);
  if (is_opaque(subject, op)) return judge_opaque(subject, op, ids, expected, actual);
  const auto dynamic = [&](NodeId id) { return is_dynamic(graph, graph.node(id)); };
  const auto judge = [&] {
    return std::ranges::any_of(group.nodes, dynamic) ? judge_dynamic(group, expected, actual)
                                                     : judge_group(group, expected, actual, {});
  };
  Judgement judgement = judge();
  if (!judgement.failed()) return judgement;
  if (has_curve(subject, op)) {
    group.floor += ops::kPolynomialError;
    judgement = judge();
  }
  if (!judgement.failed() || only_ties_differ(subject, op, judgement)) {
    judgement.status = DiffStatus::warn;
  }
  return judgement;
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

void report_inside(const Subject& subject, int op, size_t subgraph, const Findings& inner,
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
  fault.what = fmt::format("{}, in subgraph {}: {}", describe_operator(subject.graph(), op),
                           subgraph, fault.what);
  fault.ops = {op};
  findings.blame(std::move(fault));
}

}  // namespace ferrule::verify

#include "verify/operator_judge.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/fail.h"
#include "graph/calls.h"
#include "graph/run_node.h"
#include "ops/variable.h"
#include "verify/drift.h"

namespace ferrule::verify {
namespace {

/// The share of its peak by which flipped roundings, in a loop of dynamic-range layers, may move an
/// opaque operator's result. Chosen: one flip moves a value by 1/255 of its row's range.
constexpr double kFlipLimit = 0.05;

bool can_flip(const Module& module, const Graph& graph, const Node& node, std::set<size_t>& seen) {
  return rounds_floats(graph, node) || std::ranges::any_of(called_graphs(node), [&](size_t number) {
           const Graph& callee = module.graphs[number];
           return seen.insert(number).second &&
                  std::ranges::any_of(callee.nodes, [&](const Node& inner) {
                    return can_flip(module, callee, inner, seen);
                  });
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
  std::set<size_t> seen;
  const auto flips = [&](NodeId id) {
    return can_flip(subject.module(), graph, graph.node(id), seen);
  };
  if (!judgement.failed() || std::ranges::none_of(subject.at(op).nodes, flips)) return judgement;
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

bool is_opaque(const Subject& subject, int op) {
  return subject.at(op).inherits_state || std::ranges::any_of(subject.at(op).nodes, [&](NodeId id) {
           const Op& kind = subject.graph().node(id).op;
           return kind.needs_host() && !kind.is<ops::ReadVariable, ops::AssignVariable>();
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
  const Group group{.nodes = subject.at(op).nodes, .outputs = ids, .floor = floor};
  if (tolerance) return judge_group(group, expected, actual, tolerance);
  if (is_opaque(subject, op)) return judge_opaque(subject, op, ids, expected, actual);
  const auto dynamic = [&](NodeId id) { return is_dynamic(graph, graph.node(id)); };
  return std::ranges::any_of(group.nodes, dynamic) ? judge_dynamic(group, expected, actual)
                                                   : judge_group(group, expected, actual, {});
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

#include "diff/backend/rewrite_check.h"

#include <algorithm>

#include "base/fail.h"
#include "diff/core/reference_host.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "ops/quantization/convert.h"
#include "passes/rewrite.h"

namespace ferrule::verify {
namespace {

/// The tolerance of a rewritten result, as a share of the largest value that the merged operators
/// give. A rewrite only moves a few roundings, which costs far less even when terms cancel.
constexpr double kRewriteError = 1e-4;

/// The state of a reference run over the nodes that the graph's outputs and `wanted` depend on.
struct Walk {
  Walk(const Compiler& compiler, const Graph& graph, std::span<const TensorId> wanted,
       std::span<const Tensor> inputs, const Variables& variables)
      : nodes(LiveNodes(graph, wanted).nodes), host(compiler, variables), values(graph, &host) {
    for (const NodeId id : nodes) values.hold(graph.node(id).inputs);
    values.hold(wanted);
    values.put(graph.inputs, {inputs.begin(), inputs.end()});
  }

  std::vector<NodeId> nodes;
  ReferenceHost host;
  LiveTensors values;
};

std::vector<TensorId> results_of(const Graph& graph, std::span<const NodeId> nodes) {
  std::vector<TensorId> results;
  for (const NodeId id : nodes) {
    results.insert(results.end(), graph.node(id).outputs.begin(), graph.node(id).outputs.end());
  }
  return results;
}

Tensor rounded_to_half(Tensor values) {
  for (float& value : values.mutable_values<float>()) value = static_cast<float>(Float16(value));
  return values;
}

class RewriteCheck {
 public:
  RewriteCheck(const Compiler& compiler, const Graph& plain, const Graph& rewritten,
               std::span<const Tensor> inputs, const Variables& variables, Findings& findings)
      : plain_(compiler, plain, {}, inputs, variables),
        rewritten_(compiler, rewritten, results_of(plain, plain_.nodes), inputs, variables),
        peaks_(plain.operators.size()),
        findings_(findings) {}

  void run() {
    for (const NodeId id : plain_.nodes) {
      const Node& node = plain_.values.graph().node(id);
      plain_.values.evaluate(node);
      const std::vector<int> ops = evaluate_replacement(node);
      for (const TensorId output : node.outputs) compare_result(node, output, ops);
      plain_.values.retire(node);
      rewritten_.values.release(node.outputs);
    }
  }

 private:
  /// Evaluates the nodes that took the place of `node`, and returns the operators that they cover.
  std::vector<int> evaluate_replacement(const Node& node) {
    const Graph& graph = rewritten_.values.graph();
    std::vector<int> ops;
    const auto is_missing = [&](TensorId id) { return !rewritten_.values.values().contains(id); };
    do {
      const Node& other = graph.node(rewritten_.nodes.at(next_++));
      if (is_unchanged(node, other)) {
        rewritten_.values.put(other.outputs, plain_.values.copy(node.outputs));
      } else {
        rewritten_.values.evaluate(other);
      }
      rewritten_.values.retire(other);
      ops.insert(ops.end(), other.fused_ops.begin(), other.fused_ops.end());
    } while (std::ranges::any_of(node.outputs, is_missing));
    ops.push_back(node.source_op);
    return ops;
  }

  /// Whether `other` is the expensive `node` with identical inputs, so that its results can be
  /// copied.
  bool is_unchanged(const Node& node, const Node& other) const {
    const auto same_input = [&](TensorId a, TensorId b) {
      if (a == TensorId::none || b == TensorId::none) return a == b;
      return plain_.values[a].info() == rewritten_.values[b].info() &&
             same_bytes(plain_.values[a], rewritten_.values[b]);
    };
    return is_heavy(node) && other.outputs == node.outputs && other.fused_ops.empty() &&
           std::ranges::equal(node.inputs, other.inputs, same_input);
  }

  bool is_heavy(const Node& node) const {
    const Graph& graph = plain_.values.graph();
    return !runs_on_host(graph, node) && macs(node.op, NodeOperands(graph, node).view()) > 0;
  }

  void compare_result(const Node& node, TensorId id, const std::vector<int>& ops) {
    const Graph& graph = plain_.values.graph();
    const Tensor& expected = plain_.values[id];
    const Tensor& actual = rewritten_.values[id];
    Tolerance tolerance;
    if (is_float(expected.dtype())) {
      double& own_peak = peaks_[static_cast<size_t>(ops.back())];
      own_peak = std::max(own_peak, peak(expected));
      for (const int op : ops) {
        tolerance.absolute =
            std::max(tolerance.absolute, kRewriteError * peaks_[static_cast<size_t>(op)]);
      }
    }
    // An integer layer and the float layer that it replaces can round a near tie differently.
    const auto* convert = node.op.as<ops::Convert>();
    if (convert != nullptr && convert->ties_to_even) tolerance.absolute = 1;
    // In place of a widened float16, a plan reads the values from before their rounding.
    const bool may_be_unrounded = convert != nullptr && expected.dtype() == DType::float32 &&
                                  graph.info(node.inputs[0]).dtype == DType::float16;
    CheckResult outcome = check_tensor(
        graph.tensor(id), expected, may_be_unrounded ? rounded_to_half(actual) : actual, tolerance);
    const bool differs = outcome.error > 0 || may_be_unrounded;
    if (outcome.failed()) {
      findings_.blame({DiffCause::fusion, ops,
                       fmt::format("the optimiser's rewrite changes the result of {}.",
                                   describe_operator(graph, ops.back())),
                       std::move(outcome)});
    }
    // Both walks go on from the same values, so that no rounding is counted twice.
    if (differs) plain_.values.put(id, actual);
  }

  Walk plain_;
  Walk rewritten_;
  size_t next_ = 0;
  /// By operator, the largest magnitude among its results.
  std::vector<double> peaks_;
  Findings& findings_;
};

}  // namespace

void check_rewrites(const Compiler& compiler, const Graph& plain, const Graph& rewritten,
                    std::span<const Tensor> inputs, const Variables& variables,
                    Findings& findings) {
  RewriteCheck(compiler, plain, rewritten, inputs, variables, findings).run();
}

}  // namespace ferrule::verify

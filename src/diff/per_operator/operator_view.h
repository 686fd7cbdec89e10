#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "diff/core/findings.h"
#include "diff/core/part_labels.h"
#include "diff/core/reference_host.h"
#include "ferrule/model.h"
#include "formats/state_use.h"

namespace ferrule::verify {

/// A graph of a model, with its nodes grouped by the file's operators. A runner and a twin are
/// compared with this view and not with a plan, whose passes move work between operators.
class OperatorView {
 public:
  /// The graph that `program` runs.
  explicit OperatorView(const Program& program);
  /// A subgraph of the same model, with the shapes of `inputs`.
  OperatorView(const OperatorView& caller, size_t number, std::span<const Tensor> inputs);
  OperatorView(const OperatorView&) = delete;
  OperatorView& operator=(const OperatorView&) = delete;

  const Compiler& compiler() const noexcept { return *compiler_; }
  const Module& module() const noexcept { return compiler_->model().module(); }
  size_t number() const noexcept { return number_; }
  const Graph& source() const noexcept { return source_; }
  /// source() with its constants folded.
  const Graph& graph() const noexcept { return graph_; }

  /// Where the elements of a tensor of graph() come from.
  Labels labels(TensorId id) const { return (*labeller_)(id); }

  struct Operator {
    /// Empty for an operator that is folded into a constant.
    std::vector<NodeId> nodes;
    /// The op of its main node, ignoring nodes that only transpose, reshape, convert or read a
    /// variable.
    std::optional<Op> principal;
    /// The tensors that it or its nodes read from other operators or the graph's inputs.
    std::vector<TensorId> inputs;
    /// The outputs that the file lists, without omitted optional ones.
    std::vector<TensorId> outputs;
    std::vector<size_t> subgraphs;
    StateUse state;
    /// Whether it reads a variable that an earlier operator has assigned.
    bool inherits_state = false;
  };
  int count() const noexcept { return static_cast<int>(operators_.size()); }
  const Operator& at(int op) const noexcept { return operators_[static_cast<size_t>(op)]; }

  /// Whether the graph reads or assigns a variable that has no value before a run. Such a subgraph
  /// cannot run apart from its caller.
  bool uses_resources() const;

  /// Adds the operator's results to `values`, which hold its inputs.
  void evaluate(int op, LiveTensors& values) const;
  /// Holds each operator's inputs in `values` until retire() is called for that operator.
  void hold_inputs(LiveTensors& values) const;
  void retire(int op, LiveTensors& values) const;

 private:
  OperatorView(std::shared_ptr<const Compiler> compiler, size_t number, const Graph& source);

  std::shared_ptr<const Compiler> compiler_;
  size_t number_;
  Graph source_;
  Graph graph_;
  std::vector<Operator> operators_;
  /// Made once `graph_` has its final nodes.
  std::optional<Labeller> labeller_;
};

/// Of each graph's recorded calls, the first and the last: a loop's first iteration often works on
/// zeros.
std::vector<ReferenceHost::Call> first_and_last(std::vector<ReferenceHost::Call> calls);

}  // namespace ferrule::verify

#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "diff/core/findings.h"
#include "diff/core/reference_host.h"
#include "ferrule/model.h"
#include "formats/state_use.h"

namespace ferrule::verify {

/// A graph of a model, operator by operator as its file has them. A runner and a twin are compared
/// with this and not with a plan, whose passes move work between operators.
class OperatorView {
 public:
  /// The graph that `program` runs.
  explicit OperatorView(const Program& program);
  /// A subgraph of the same model, for inputs like these.
  OperatorView(const OperatorView& caller, size_t number, std::span<const Tensor> inputs);

  const Compiler& compiler() const noexcept { return *compiler_; }
  const Module& module() const noexcept { return compiler_->model().module(); }
  size_t number() const noexcept { return number_; }
  const Graph& source() const noexcept { return source_; }
  /// With its constants folded.
  const Graph& graph() const noexcept { return graph_; }

  struct Operator {
    /// None for one that is folded.
    std::vector<NodeId> nodes;
    /// What it computes, past the nodes that only bring its operands into form.
    std::optional<Op> principal;
    /// The tensors that it or its nodes read from other operators or the graph's inputs.
    std::vector<TensorId> inputs;
    /// Those that the file has.
    std::vector<TensorId> outputs;
    std::vector<size_t> subgraphs;
    StateUse state;
    /// Whether it reads a variable that an earlier operator has assigned.
    bool inherits_state = false;
  };
  int count() const noexcept { return static_cast<int>(operators_.size()); }
  const Operator& at(int op) const noexcept { return operators_[static_cast<size_t>(op)]; }

  /// Whether it reads or assigns a variable that has no value before a run. As a subgraph it then
  /// cannot run apart from its caller.
  bool uses_resources() const;

  /// Adds the operator's results to `values`, which hold its inputs.
  void evaluate(int op, LiveTensors& values) const;
  /// For a walk that has started: holds each operator's inputs until that is retired.
  void hold_inputs(LiveTensors& values) const;
  void retire(int op, LiveTensors& values) const;

 private:
  OperatorView(std::shared_ptr<const Compiler> compiler, size_t number, const Graph& source);

  std::shared_ptr<const Compiler> compiler_;
  size_t number_;
  Graph source_;
  Graph graph_;
  std::vector<Operator> operators_;
};

/// Of each graph's recorded calls, the first and the last: a loop's first turn often works on
/// zeros.
std::vector<ReferenceHost::Call> first_and_last(std::vector<ReferenceHost::Call> calls);

}  // namespace ferrule::verify

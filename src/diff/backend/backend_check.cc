// Walks a backend's plan and the reference side by side. Each step runs alone on the reference's
// inputs, which tests its arithmetic, and then as in a normal run, which tests the memory plan and
// the threads.

#include "diff/backend/backend_check.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "base/aligned_buffer.h"
#include "base/fail.h"
#include "compiler/program_impl.h"
#include "diff/backend/joined_step.h"
#include "diff/backend/rewrite_check.h"
#include "diff/backend/step_check.h"
#include "diff/core/drift.h"
#include "diff/core/reference_host.h"
#include "graph/run_node.h"
#include "runtime/plan_runner.h"

namespace ferrule::verify {
namespace {

class BackendCheck {
 public:
  BackendCheck(std::shared_ptr<Compiler> compiler, Compiler::Specialization shaped,
               const std::optional<Tolerance>& tolerance, std::span<const Tensor> inputs,
               const Variables& variables, Findings& findings)
      : compiler_(std::move(compiler)),
        shaped_(std::move(shaped)),
        tolerance_(tolerance),
        plan_(*shaped_.plan),
        graph_(*plan_.graph),
        findings_(findings),
        host_(*compiler_, variables),
        session_(compiler_),
        reference_(graph_, &host_),
        candidate_(graph_),
        drift_(graph_, tolerance_, findings, [this](auto&&...) { return !wrong_after_flip_; }),
        half_range_(graph_, findings),
        steps_(*compiler_, plan_, tolerance_, reference_, half_range_, findings),
        runner_(&session_) {
    session_.variables() = variables;
    session_.start_run();
    reference_.hold(graph_.outputs);
    candidate_.hold(graph_.outputs);
    for (const Step& step : plan_.steps) {
      candidate_.hold(step.inputs);
      for (const NodeId id : step.nodes) reference_.hold(graph_.node(id).inputs);
    }
    reference_.put(graph_.inputs, {inputs.begin(), inputs.end()});
    candidate_.put(graph_.inputs, {inputs.begin(), inputs.end()});
    for (size_t i = 0; i < inputs.size(); ++i) {
      std::ranges::copy(inputs[i].bytes(), external(graph_.inputs[i]));
      addresses_[graph_.inputs[i]] = external(graph_.inputs[i]);
    }
    runner_.bind(shaped_.plan, compiler_->scheduler(), [&](TensorId id) { return external(id); });
    runner_.poison(kPoison);
  }

  void run() {
    for (size_t index = 0; index < plan_.steps.size(); ++index) {
      const Step& step = plan_.steps[index];
      const std::vector<int> ops = source_operators(graph_, step);
      if (!(step.parts.empty() ? check_step(index, ops) : check_joined_step(index, ops))) return;
      candidate_.retire({.inputs = step.inputs, .outputs = step.outputs});
      check_live_tensors(ops);
    }
    if (auto fault = drift_.check_outputs(reference_, candidate_)) {
      findings_.blame(std::move(wrong_after_flip_ ? *wrong_after_flip_ : *fault));
    }
  }

 private:
  /// Like check_joined_step(), check_kernel() and check_host_step(), this runs step `index` as a
  /// normal run does, and returns whether the walk can go on.
  bool check_step(size_t index, const std::vector<int>& ops) {
    const Step& step = plan_.steps[index];
    for (const NodeId id : step.nodes) reference_.evaluate(graph_.node(id));
    if (!(step.kernel ? check_kernel(index, ops) : check_host_step(index, ops))) return false;
    finish_step(step, ops);
    return true;
  }

  /// The tensors inside a joined step never reach the host, so the candidate goes through its parts
  /// one by one. The step as a whole must then give the same bits.
  bool check_joined_step(size_t index, const std::vector<int>& ops) {
    const Step& joined = plan_.steps[index];
    candidate_.hold(joined.outputs);
    for (const Step& part : joined.parts) candidate_.hold(part.inputs);
    for (const Step& part : joined.parts) check_part(part, *plan_.backends[index]);
    if (!run_in_place(index, ops)) return false;
    CheckResult outcome;
    for (const TensorId id : joined.outputs) {
      Tensor output = snapshot(id);
      outcome.merge(check_tensor(graph_.tensor(id), candidate_[id], output));
      candidate_.put(id, std::move(output));
    }
    if (outcome.failed()) {
      findings_.blame(
          locate_joined_fault(*compiler_, plan_, joined, candidate_)
              .value_or(Fault{DiffCause::memory, ops,
                              name_of(ops) + " gave other results in the GPU's single "
                                             "submit than one by one, and not each time.",
                              std::move(outcome)}));
    }
    candidate_.release(joined.outputs);
    return true;
  }

  bool check_kernel(size_t index, const std::vector<int>& ops) {
    const Step& step = plan_.steps[index];
    std::optional<IsolatedRun> alone = steps_.check(step, *plan_.backends[index], ops);
    if (alone) steps_.discount_reference_code(step, ops);
    if (!same_bytes(reference_.gather(step.inputs), candidate_.gather(step.inputs))) {
      alone.reset();  // Freed first, so that two runs' outputs are never in memory together.
      alone = run_alone(step, candidate_);
    }
    if (!run_in_place(index, ops)) return false;
    check_repeated(step, ops, alone);
    alone.reset();
    for (const TensorId id : step.outputs) candidate_.put(id, snapshot(id));
    return true;
  }

  bool check_host_step(size_t index, const std::vector<int>& ops) {
    const Node& node = graph_.node(plan_.steps[index].nodes.front());
    if (findings_.report().ops[static_cast<size_t>(node.source_op)].note.empty()) {
      findings_.annotate(ops, plan_.steps[index].name);
    }
    for (const ReferenceHost::Call& call : host_.take_calls()) {
      check_nested(compiler_->subgraph(call.graph), call, ops);
    }
    if (!node.op.needs_host() && graph_.nodes.size() > 1) {
      ReferenceHost::Call call;
      for (const TensorId id : node.inputs) {
        if (is_computed(graph_, id)) call.inputs.push_back(reference_[id]);
      }
      check_nested(isolate(graph_, node), call, ops);
    }
    return run_in_place(index, ops) &&
           std::ranges::all_of(node.outputs, [&](TensorId id) { return take_result(id, ops); });
  }

  void check_part(const Step& part, const Backend& backend) {
    const std::vector<int> ops = source_operators(graph_, part);
    for (const NodeId id : part.nodes) reference_.evaluate(graph_.node(id));
    std::optional<IsolatedRun> run = steps_.check(part, backend, ops);
    if (!run || !same_bytes(reference_.gather(part.inputs), candidate_.gather(part.inputs))) {
      run.reset();
      run = run_alone(part, candidate_);
      half_range_.blame_overflow(part, reference_, run->outputs);
    }
    candidate_.put(part.outputs, std::move(run->outputs));
    finish_step(part, ops);
    candidate_.retire({.inputs = part.inputs, .outputs = part.outputs});
  }

  /// After a flip, the two sides give a step different inputs. The flip explains the outputs only
  /// if each such step is right on the inputs that it really got.
  void check_after_flip(const Step& step, const std::vector<int>& ops) {
    if (wrong_after_flip_ || !step.kernel || !drift_.follows_flip(step.inputs)) return;
    LiveTensors expected(graph_);
    try {
      for (const NodeId id : step.nodes) {
        for (const TensorId input : graph_.node(id).inputs) {
          if (!is_computed(graph_, input) || expected.values().contains(input)) continue;
          expected.put(input,
                       (candidate_.values().contains(input) ? candidate_ : reference_)[input]);
        }
        expected.evaluate(graph_.node(id));
      }
    } catch (const Error& error) {
      if (error.code() == ErrorCode::cancelled) throw;
      return;  // The flip made an index invalid, which the step reports itself.
    }
    CheckResult outcome = check_group(group_of(step), expected, candidate_.copy(step.outputs), {});
    if (!outcome.failed()) return;
    wrong_after_flip_ = {DiffCause::op, ops,
                         name_of(ops) + " is wrong on the inputs that it gets in a whole run.",
                         std::move(outcome)};
  }

  /// Records the candidate's drift after `step`, and releases the step's reference values.
  void finish_step(const Step& step, const std::vector<int>& ops) {
    if (!tolerance_) check_after_flip(step, ops);
    if (step.stores_halves) drift_.add_half_roundings(1);
    drift_.record_group(group_of(step), ops, reference_, candidate_);
    if (step.kernel) half_range_.record_step(step, reference_, candidate_);
    for (const NodeId id : step.nodes) reference_.retire(graph_.node(id));
  }

  /// Checks a subgraph, or a node with dynamic shapes, as a separate plan on the reference's
  /// inputs.
  void check_nested(const std::shared_ptr<const Graph>& graph, const ReferenceHost::Call& call,
                    const std::vector<int>& ops) {
    Findings inner(*graph);
    BackendCheck inner_check(compiler_, compiler_->shape(graph, shapes_of(call.inputs)), tolerance_,
                             call.inputs, call.variables, inner);
    inner_check.run();
    drift_.add_half_roundings(inner_check.drift_.half_roundings());
    if (!inner.report().keep_fp32.empty()) findings_.advise_fp32(ops);
    for (const OperatorDiff& op : inner.report().ops) {
      if (op.isolated_error)
        findings_.record_isolated(ops, {op.status, *op.isolated_error, op.worst});
      if (call.graph == 0 && inner.is_marked_untested(op.index))
        findings_.mark_untested(ops, op.note);
    }
    if (inner.fault()) blame_nested(*inner.fault(), call.graph, ops);
  }

  /// Reports a nested check's fault under `ops`. The main graph is never called, so `subgraph` 0
  /// means a node that was planned as a one-node graph.
  void blame_nested(Fault fault, size_t subgraph, const std::vector<int>& ops) {
    OperatorDiff& row = findings_.report().ops[static_cast<size_t>(ops.front())];
    if (subgraph == 0) {
      fault.what = name_of(ops) + " is wrong on its own.";
    } else {
      fault.what = fmt::format("{}, in subgraph {}: {}", name_of(ops), subgraph, fault.what);
      if (!row.subgraph) {
        row.subgraph = static_cast<int>(subgraph);
        if (!fault.ops.empty()) row.inner_op = fault.ops.front();
      }
    }
    fault.ops = ops;
    findings_.blame(std::move(fault));
  }

  bool take_result(TensorId id, const std::vector<int>& ops) {
    if (!graph_.tensor(id).dynamic) {
      candidate_.put(id, snapshot(id));
      return true;
    }
    const Value& value = runner_.dynamic_value(id);
    // The runner has already freed a value that nothing reads.
    candidate_.put(id, value ? *value : reference_[id]);
    if (candidate_[id].shape() == reference_[id].shape()) return true;
    findings_.blame(
        {DiffCause::drift,
         {},
         fmt::format("{} gives {} where the reference gives {}: its inputs have drifted.",
                     name_of(ops), to_string(candidate_[id].shape()),
                     to_string(reference_[id].shape()))});
    return false;
  }

  std::byte* external(TensorId id) {
    return externals_.try_emplace(id, graph_.info(id).byte_size()).first->second.data();
  }

  std::string name_of(std::span<const int> ops) const { return verify::name_of(graph_, ops); }

  bool run_in_place(size_t index, const std::vector<int>& ops) {
    try {
      runner_.run_step(index);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::device) throw;
      findings_.blame({DiffCause::op, ops,
                       fmt::format("only the candidate refuses its data: {}.", error.what())});
      return false;
    }
    const std::vector<TensorId>& outputs = plan_.steps[index].outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      addresses_[outputs[i]] = runner_.context(index).outputs[i];
    }
    return true;
  }

  std::span<const std::byte> bytes_of(TensorId id) const {
    return {addresses_.at(id), graph_.info(id).byte_size()};
  }
  Tensor snapshot(TensorId id) const { return Tensor::from_bytes(graph_.info(id), bytes_of(id)); }

  /// Results depend on neither the threads nor the addresses, so the step must give the same bits
  /// as it gave alone, on one thread in unshared memory. This needs no tolerance.
  void check_repeated(const Step& step, const std::vector<int>& ops,
                      const std::optional<IsolatedRun>& alone) {
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const TensorId id = step.outputs[i];
      CheckResult outcome =
          check_tensor(graph_.tensor(id), alone ? alone->outputs[i] : reference_[id],
                       Tensor::borrow(graph_.info(id), bytes_of(id)));
      if (!outcome.failed()) continue;
      findings_.blame({DiffCause::memory, ops,
                       name_of(ops) + " gives another result in the planned memory than alone on "
                                      "one thread: its tensors overlap, or its threads race.",
                       std::move(outcome)});
    }
  }

  /// Every tensor that is still needed must be as its producer left it.
  void check_live_tensors(const std::vector<int>& ops) {
    for (auto& [id, kept] : candidate_.values()) {
      if (graph_.tensor(id).dynamic) continue;
      const std::span<const std::byte> bytes = kept.bytes();
      if (bytes.empty() || std::memcmp(bytes.data(), addresses_.at(id), bytes.size()) == 0)
        continue;
      Tensor damaged = snapshot(id);
      findings_.blame({DiffCause::memory, ops,
                       fmt::format("{} overwrites {}, which is still needed.", name_of(ops),
                                   describe_tensor(graph_, id)),
                       check_tensor(graph_.tensor(id), kept, damaged)});
      kept = std::move(damaged);
    }
  }

  std::shared_ptr<Compiler> compiler_;
  Compiler::Specialization shaped_;
  const std::optional<Tolerance>& tolerance_;
  const Plan& plan_;
  const Graph& graph_;
  Findings& findings_;

  ReferenceHost host_;
  ExecutionHost session_;
  LiveTensors reference_;
  /// Copies of the normal run's tensors, taken as each was written.
  LiveTensors candidate_;
  DriftTracker drift_;
  std::optional<Fault> wrong_after_flip_;
  HalfRangeCheck half_range_;
  StepCheck steps_;
  PlanRunner runner_;
  std::map<TensorId, AlignedBuffer> externals_;
  /// Where the normal run keeps each tensor.
  std::map<TensorId, const std::byte*> addresses_;
};

}  // namespace

void check_backend(const Comparison& comparison, std::span<const Tensor> inputs,
                   Findings& findings) {
  const ProgramImpl& program = comparison.program.impl();
  const std::vector<Shape> shapes = shapes_of(inputs);
  const Compiler::Specialization shaped =
      program.compiler()->shape(program.compiler()->entry(), shapes);
  BackendCheck(program.compiler(), shaped, comparison.tolerance, inputs, {}, findings).run();
  check_rewrites(*program.compiler(), *shaped.folded, *shaped.plan->graph, inputs, findings);
}

}  // namespace ferrule::verify

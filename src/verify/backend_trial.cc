// Walks a backend's production plan and the reference side by side, one step at a time.

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "base/aligned_buffer.h"
#include "base/fail.h"
#include "graph/run_node.h"
#include "runtime/plan_runner.h"
#include "runtime/program_impl.h"
#include "verify/drift.h"
#include "verify/reference_host.h"
#include "verify/rewrite_check.h"
#include "verify/run_alone.h"
#include "verify/trials.h"

namespace ferrule::verify {
namespace {

Group group_of(const Step& step) { return {step.nodes, step.outputs, step.tile_error}; }

std::vector<Shape> shapes_of(std::span<const Tensor> tensors) {
  std::vector<Shape> shapes(tensors.size());
  std::ranges::transform(tensors, shapes.begin(), &Tensor::shape);
  return shapes;
}

class BackendTrial {
 public:
  BackendTrial(std::shared_ptr<Compiler> compiler, Compiler::Shaped shaped,
               const std::optional<Allowance>& tolerance, std::span<const Tensor> inputs,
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
        drift_(graph_, tolerance_, findings),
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
      for (const NodeId id : step.nodes) reference_.evaluate(graph_.node(id));
      if (!(step.kernel ? check_kernel(index, ops) : check_host_step(index, ops))) return;
      drift_.follow(group_of(step), ops, reference_, candidate_);

      for (const NodeId id : step.nodes) reference_.retire(graph_.node(id));
      candidate_.retire({.inputs = step.inputs, .outputs = step.outputs});
      check_bystanders(ops);
    }
    if (auto fault = drift_.judge_outputs(reference_, candidate_)) {
      findings_.blame(std::move(*fault));
    }
  }

 private:
  /// These two run the step as production does, and say whether the trial can go on.
  bool check_kernel(size_t index, const std::vector<int>& ops) {
    const Step& step = plan_.steps[index];
    std::optional<LoneRun> alone = check_alone(step, ops);
    if (!same_bytes(reference_.gather(step.inputs), candidate_.gather(step.inputs))) {
      alone.reset();  // First, so that the two are never held together.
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
      check_inside(compiler_->subgraph(call.graph), call, ops);
    }
    if (!node.op.needs_host() && graph_.nodes.size() > 1) {
      ReferenceHost::Call call;
      for (const TensorId id : node.inputs) {
        if (is_computed(graph_, id)) call.inputs.push_back(reference_[id]);
      }
      check_inside(isolate(graph_, node), call, ops);
    }
    return run_in_place(index, ops) &&
           std::ranges::all_of(node.outputs, [&](TensorId id) { return take_result(id, ops); });
  }

  /// A trial of its own for a subgraph, or for a node with dynamic shapes, on the reference's
  /// inputs.
  void check_inside(const std::shared_ptr<const Graph>& graph, const ReferenceHost::Call& call,
                    const std::vector<int>& ops) {
    Findings inner(*graph);
    BackendTrial(compiler_, compiler_->shape(graph, shapes_of(call.inputs)), tolerance_,
                 call.inputs, call.variables, inner)
        .run();
    for (const OperatorDiff& op : inner.report().ops) {
      if (op.isolated_error)
        findings_.record_isolated(ops, {op.status, *op.isolated_error, op.worst});
    }
    if (inner.fault()) blame_inside(*inner.fault(), call.graph, ops);
  }

  /// The main graph, number 0, is never called: it stands for a node that was planned alone.
  void blame_inside(Fault fault, size_t subgraph, const std::vector<int>& ops) {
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
    candidate_.put(id, value ? *value : reference_[id]);  // Nothing reads one that is gone already.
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

  std::string name_of(std::span<const int> ops) const {
    std::string name = describe_operator(graph_, ops.front());
    for (const int op : ops.subspan(1)) name += " fused with " + describe_operator(graph_, op);
    return name;
  }

  Judgement judge(const Step& step, const LoneRun& run) const {
    return judge_group(group_of(step), reference_, run.outputs, tolerance_);
  }

  /// Gives the step the reference's inputs. A step on the fallback is the reference, and is
  /// skipped.
  std::optional<LoneRun> check_alone(const Step& step, const std::vector<int>& ops) {
    if (!step.fallback_reason.empty()) {
      findings_.record_isolated(ops, {.status = DiffStatus::untested});
      findings_.annotate(ops, "fallback: " + step.fallback_reason);
      return std::nullopt;
    }
    findings_.annotate(ops, ops.size() == 1
                                ? step.name
                                : fmt::format("{} (fuses {})", step.name, fmt::join(ops, ", ")));
    LoneRun run = run_alone(step, reference_);
    const Judgement judgement = judge(step, run);
    if (run.trespassed) {
      findings_.blame({DiffCause::memory, ops, name_of(ops) + " writes outside its outputs."});
    }
    if (judgement.failed()) {
      explain_failure(step, ops, judgement);
    } else {
      findings_.record_isolated(ops, judgement);
    }
    return run;
  }

  void explain_failure(const Step& step, const std::vector<int>& ops, const Judgement& judgement) {
    Fault fault{DiffCause::op, ops, name_of(ops) + " is wrong on its own.", judgement};
    if (!judge(step, run_alone(step, reference_, std::byte{0})).failed()) {
      fault.cause = DiffCause::memory;
      fault.what = name_of(ops) + " reads scratch memory that it has not written.";
    } else if (ops.size() > 1) {
      if (blame_parts(step)) return;
      fault.cause = DiffCause::fusion;
      fault.what = name_of(ops) + " is wrong, though each part passes alone.";
    }
    findings_.record_isolated(ops, judgement);
    findings_.blame(std::move(fault));
  }

  /// Checks the operators of a fused step one by one, and says whether any of them fails.
  bool blame_parts(const Step& fused) {
    PlanRequest request = plan_.request;
    request.fuse = false;
    if (!unfused_) unfused_ = compiler_->plan(shaped_, request);
    bool found = false;
    for (const Step& part : unfused_->steps) {
      if (std::ranges::count(fused.nodes, part.nodes.front()) == 0) continue;
      const std::vector<int> ops = source_operators(graph_, part);
      const Judgement judgement = judge(part, run_alone(part, reference_));
      findings_.record_isolated(ops, judgement);
      if (!judgement.failed()) continue;
      findings_.blame({DiffCause::op, ops, name_of(ops) + " is wrong on its own.", judgement});
      found = true;
    }
    return found;
  }

  bool run_in_place(size_t index, const std::vector<int>& ops) {
    try {
      runner_.run_step(index);
    } catch (const Error& error) {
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

  /// Results depend on neither the threads nor the addresses, so the step must repeat its own on
  /// one thread in unshared memory. Unlike a check of the outputs, this needs no tolerance.
  void check_repeated(const Step& step, const std::vector<int>& ops,
                      const std::optional<LoneRun>& alone) {
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const TensorId id = step.outputs[i];
      Judgement judgement =
          judge_tensor(graph_.tensor(id), alone ? alone->outputs[i] : reference_[id],
                       Tensor::borrow(graph_.info(id), bytes_of(id)));
      if (!judgement.failed()) continue;
      findings_.blame({DiffCause::memory, ops,
                       name_of(ops) + " gives another result in the planned memory than alone on "
                                      "one thread: its tensors overlap, or its threads race.",
                       std::move(judgement)});
    }
  }

  /// Every tensor that is still needed must be as its producer left it.
  void check_bystanders(const std::vector<int>& ops) {
    for (auto& [id, kept] : candidate_.values()) {
      if (graph_.tensor(id).dynamic) continue;
      const std::span<const std::byte> bytes = kept.bytes();
      if (bytes.empty() || std::memcmp(bytes.data(), addresses_.at(id), bytes.size()) == 0)
        continue;
      Tensor damaged = snapshot(id);
      findings_.blame({DiffCause::memory, ops,
                       fmt::format("{} overwrites {}, which is still needed.", name_of(ops),
                                   describe_tensor(graph_, id)),
                       judge_tensor(graph_.tensor(id), kept, damaged)});
      kept = std::move(damaged);
    }
  }

  std::shared_ptr<Compiler> compiler_;
  Compiler::Shaped shaped_;
  std::shared_ptr<const Plan> unfused_;
  const std::optional<Allowance>& tolerance_;
  const Plan& plan_;
  const Graph& graph_;
  Findings& findings_;

  ReferenceHost host_;
  Session session_;
  LiveTensors reference_;
  /// Copies of the production run's tensors, taken as each was written.
  LiveTensors candidate_;
  DriftWatch drift_;
  PlanRunner runner_;
  std::map<TensorId, AlignedBuffer> externals_;
  /// Where the production run keeps each tensor.
  std::map<TensorId, const std::byte*> addresses_;
};

}  // namespace

void try_backend(const Comparison& comparison, std::span<const Tensor> inputs, Findings& findings) {
  const ProgramImpl& program = comparison.program.impl();
  const std::vector<Shape> shapes = shapes_of(inputs);
  const Compiler::Shaped shaped = program.compiler()->shape(program.compiler()->entry(), shapes);
  check_rewrites(*program.compiler(), *shaped.folded, *shaped.plan->graph, inputs, findings);
  BackendTrial(program.compiler(), shaped, comparison.tolerance, inputs, {}, findings).run();
}

}  // namespace ferrule::verify

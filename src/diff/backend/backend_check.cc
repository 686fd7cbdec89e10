// Walks a backend's plans and the reference side by side, stage by stage. Each step runs alone on
// the reference's inputs, which tests its arithmetic, and then as in a normal run, which tests the
// memory plan and the threads.

#include "diff/backend/backend_check.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include <set>
#include "base/aligned_buffer.h"
#include "base/fail.h"
#include "base/interrupt.h"
#include "compiler/program_impl.h"
#include "diff/backend/joined_step.h"
#include "diff/backend/rewrite_check.h"
#include "diff/backend/step_check.h"
#include "diff/core/drift.h"
#include "diff/core/reference_host.h"
#include "graph/run_node.h"
#include "runtime/execution_host.h"
#include "runtime/plan_runner.h"

namespace ferrule::verify {
namespace {

/// What the checks of one graph's stages hand on to each other.
struct GraphWalk {
  GraphWalk(std::shared_ptr<Compiler> checked, const std::optional<Tolerance>& limits,
            const Variables& variables, Findings& results)
      : compiler(std::move(checked)),
        tolerance(limits),
        findings(results),
        host(*compiler, variables),
        session(compiler) {
    session.variables() = variables;
    session.start_run();
  }

  std::shared_ptr<Compiler> compiler;
  const std::optional<Tolerance>& tolerance;
  Findings& findings;
  ReferenceHost host;
  ExecutionHost session;
  /// The values that later stages read.
  std::map<TensorId, Tensor> reference;
  std::map<TensorId, Tensor> candidate;
  std::optional<Fault> wrong_after_flip;
};

/// Checks all stages of a graph, and returns how many steps rounded their results to float16.
int check_graph(GraphWalk& walk, const CompiledGraph& compiled, std::span<const Tensor> inputs);

class StageCheck {
 public:
  StageCheck(GraphWalk& walk, std::shared_ptr<const Plan> plan)
      : walk_(walk),
        held_(std::move(plan)),
        plan_(*held_),
        graph_(*plan_.graph),
        findings_(walk.findings),
        reference_(graph_, &walk.host),
        candidate_(graph_),
        drift_(graph_, walk.tolerance, findings_,
               [&walk](auto&&...) { return !walk.wrong_after_flip; }),
        half_range_(graph_, findings_),
        steps_(*walk.compiler, plan_, walk.tolerance, reference_, half_range_, findings_),
        runner_(walk.compiler->scheduler(), &walk.session) {
    reference_.hold(graph_.outputs);
    candidate_.hold(graph_.outputs);
    for (const Step& step : plan_.steps) {
      candidate_.hold(step.inputs);
      for (const NodeId id : step.nodes) reference_.hold(graph_.node(id).inputs);
    }
    for (const TensorId id : graph_.inputs) {
      reference_.put(id, walk.reference.at(id));
      candidate_.put(id, walk.candidate.at(id));
      std::ranges::copy(candidate_[id].bytes(), external(id));
      addresses_[id] = external(id);
    }
    runner_.bind(held_);
    runner_.place(workspace_, [this](TensorId id, bool /*is_output*/) { return external(id); });
    runner_.poison(kPoison);
  }

  DriftTracker& drift() noexcept { return drift_; }

  /// Returns whether the walk can go on.
  bool run() {
    for (size_t index = 0; index < plan_.steps.size(); ++index) {
      const Step& step = plan_.steps[index];
      const std::vector<int> ops = source_operators(graph_, step);
      if (!(step.parts.empty() ? check_step(index, ops) : check_joined_step(index, ops)))
        return false;
      candidate_.retire({.inputs = step.inputs, .outputs = step.outputs});
      check_live_tensors(ops);
    }
    if (!plan_.links.next) return true;
    for (const TensorId id : graph_.outputs) {
      walk_.reference[id] = reference_[id];
      walk_.candidate[id] = candidate_[id];
    }
    return true;
  }

  /// Checks those of the model's `outputs` that this stage gives.
  std::optional<Fault> check_outputs(std::vector<TensorId> outputs) {
    const std::set<TensorId> own(graph_.outputs.begin(), graph_.outputs.end());
    std::ranges::replace_if(
        outputs, [&](TensorId id) { return !own.contains(id); }, TensorId::none);
    return drift_.check_outputs(outputs, reference_, candidate_);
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
          locate_joined_fault(*walk_.compiler, plan_, joined, candidate_)
              .value_or(Fault{DiffCause::memory, ops,
                              name_of(ops) + " gave other results in the device's single "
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
    for (const ReferenceHost::Call& call : walk_.host.take_calls()) check_subgraph(call, ops);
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
    if (walk_.wrong_after_flip || !step.kernel || !drift_.follows_flip(step.inputs)) return;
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
    walk_.wrong_after_flip = {DiffCause::op, ops,
                              name_of(ops) + " is wrong on the inputs that it gets in a whole run.",
                              std::move(outcome)};
  }

  /// Records the candidate's drift after `step`, and releases the step's reference values.
  void finish_step(const Step& step, const std::vector<int>& ops) {
    if (!walk_.tolerance) check_after_flip(step, ops);
    if (step.stores_halves) drift_.add_half_roundings(1);
    drift_.record_group(group_of(step), ops, reference_, candidate_);
    if (step.kernel) half_range_.record_step(step, reference_, candidate_);
    for (const NodeId id : step.nodes) reference_.retire(graph_.node(id));
  }

  /// Checks a subgraph on the reference's inputs.
  void check_subgraph(const ReferenceHost::Call& call, const std::vector<int>& ops) {
    const std::shared_ptr<const CompiledGraph> compiled =
        walk_.compiler->compile_subgraph(call.graph);
    Findings inner(compiled->graph());
    GraphWalk walk(walk_.compiler, walk_.tolerance, call.variables, inner);
    drift_.add_half_roundings(check_graph(walk, *compiled, call.inputs));
    if (!inner.report().keep_fp32.empty()) findings_.advise_fp32(ops);
    for (const OperatorDiff& op : inner.report().ops) {
      if (op.isolated_error)
        findings_.record_isolated(ops, {op.status, *op.isolated_error, op.worst});
    }
    if (inner.fault()) blame_nested(*inner.fault(), walk_.compiler->file_number(call.graph), ops);
  }

  /// Reports the fault of a subgraph under `ops`, which call it.
  void blame_nested(Fault fault, size_t subgraph, const std::vector<int>& ops) {
    OperatorDiff& row = findings_.report().ops[static_cast<size_t>(ops.front())];
    fault.what = fmt::format("{}, in subgraph {}: {}", name_of(ops), subgraph, fault.what);
    if (!row.subgraph) {
      row.subgraph = static_cast<int>(subgraph);
      if (!fault.ops.empty()) row.inner_op = fault.ops.front();
    }
    fault.ops = ops;
    findings_.blame(std::move(fault));
  }

  bool take_result(TensorId id, const std::vector<int>& ops) {
    if (!graph_.tensor(id).dynamic) {
      candidate_.put(id, snapshot(id));
      return true;
    }
    candidate_.put(id, *runner_.dynamic_value(id));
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
      check_interrupt();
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

  GraphWalk& walk_;
  std::shared_ptr<const Plan> held_;
  const Plan& plan_;
  const Graph& graph_;
  Findings& findings_;

  LiveTensors reference_;
  /// Copies of the normal run's tensors, taken as each was written.
  LiveTensors candidate_;
  DriftTracker drift_;

  HalfRangeCheck half_range_;
  StepCheck steps_;
  GrowingBuffer workspace_;
  PlanRunner runner_;
  std::map<TensorId, AlignedBuffer> externals_;
  /// Where the normal run keeps each tensor.
  std::map<TensorId, const std::byte*> addresses_;
};

ViewTensor viewer(const std::map<TensorId, Tensor>& values) {
  return [&values](TensorId id) {
    return InputView{&values.at(id).shape(), values.at(id).bytes().data()};
  };
}

/// The plan is for the reference's shapes. Blames the drift if the candidate's values give others.
bool gives_same_shapes(GraphWalk& walk, const CompiledGraph& compiled, Stage stage,
                       const Plan& plan) {
  std::vector<InputView> views;
  view_inputs(plan, viewer(walk.candidate), views);
  if (ShapeBinding(*plan.links.shapes).bind(views) == ShapeBinding::Outcome::unchanged) return true;
  const int op = compiled.graph().node(compiled.nodes()[stage.start]).source_op;
  walk.findings.blame(
      {DiffCause::drift,
       {},
       fmt::format("{} gives another shape than in the reference: its inputs have drifted.",
                   describe_operator(compiled.graph(), op))});
  return false;
}

/// An output that is an input or a constant has no error.
void record_given_outputs(GraphWalk& walk, const CompiledGraph& compiled) {
  const Graph& graph = compiled.graph();
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (compiled.use(graph.outputs[i]).producer != NodeId::none) continue;
    const std::shared_ptr<const Tensor> constant = compiled.constant_output(i);
    walk.findings.record_output(i, 0,
                                peak(constant ? *constant : walk.reference.at(graph.outputs[i])));
  }
}

/// A stage's rewrites are checked after all steps, whose faults name their causes better.
struct RewrittenStage {
  Compiler::ExamplePlan planned;
  std::vector<Tensor> inputs;
  Variables variables;
};

int check_graph(GraphWalk& walk, const CompiledGraph& compiled, std::span<const Tensor> inputs) {
  const Graph& graph = compiled.graph();
  for (size_t i = 0; i < inputs.size(); ++i)
    walk.reference[graph.inputs[i]] = walk.candidate[graph.inputs[i]] = inputs[i];
  record_given_outputs(walk, compiled);
  const bool checks_rewrites = compiled.routing().is_entry && walk.compiler->options().optimize;
  std::vector<RewrittenStage> rewritten;
  std::unique_ptr<StageCheck> check;
  std::optional<Fault> drifted;
  for (std::optional<Stage> stage = compiled.first_stage(); stage;) {
    const Compiler::ExamplePlan planned =
        walk.compiler->plan_example(compiled, *stage, viewer(walk.reference), checks_rewrites);
    if (!gives_same_shapes(walk, compiled, *stage, *planned.plan)) break;
    if (checks_rewrites) {
      rewritten.push_back({planned, {}, walk.host.variables()});
      for (const TensorId id : planned.plain->inputs)
        rewritten.back().inputs.push_back(walk.reference.at(id));
    }
    const auto earlier = std::exchange(check, std::make_unique<StageCheck>(walk, planned.plan));
    if (earlier) check->drift().continue_from(earlier->drift(), graph.tensors.size());
    if (!check->run()) break;
    if (std::optional<Fault> fault = check->check_outputs(graph.outputs); !drifted)
      drifted = std::move(fault);
    for (const TensorId id : planned.plan->links.expiring) {
      walk.reference.erase(id);
      walk.candidate.erase(id);
    }
    stage = planned.plan->links.next;
  }
  if (drifted) walk.findings.blame(walk.wrong_after_flip.value_or(*drifted));
  const int half_roundings = check ? check->drift().half_roundings() : 0;
  check.reset();
  for (const auto& [planned, values, variables] : rewritten) {
    check_rewrites(*walk.compiler, *planned.plain, *planned.plan->graph, values, variables,
                   walk.findings);
  }
  return half_roundings;
}

}  // namespace

void check_backend(const Comparison& comparison, std::span<const Tensor> inputs,
                   Findings& findings) {
  const ProgramImpl& program = comparison.program.impl();
  GraphWalk walk(program.compiler(), comparison.tolerance, {}, findings);
  check_graph(walk, *program.whole(), inputs);
}

}  // namespace ferrule::verify

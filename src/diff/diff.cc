// Runs a comparison: one check of the candidate against the reference for each trial's inputs.
//
//   core/          what all checks use: error bounds, drift, the reference's values, findings
//   backend/       checks one of Ferrule's backends, step by step
//   runner/        checks another runtime
//   twin/          checks an edited or quantized copy of the model
//   per_operator/  the model as its file's operators, for runner/, twin/ and reduce.h
//   report/        the verdict text and the HTML page

#include "ferrule/diff.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "compiler/model_files.h"
#include "compiler/program_impl.h"
#include "compiler/specialize.h"
#include "diff/backend/backend_check.h"
#include "diff/core/input_check.h"
#include "diff/report/verdict.h"
#include "diff/runner/runner_check.h"
#include "diff/twin/exclusion_advice.h"
#include "diff/twin/twin_check.h"
#include "diff/twin/twin_setup.h"
#include "tensor/generate.h"

namespace ferrule {
namespace verify {
namespace {

/// Validates the inputs as any run does, and gives them the model's quantization.
std::vector<Tensor> fit_inputs(const Program& program, std::vector<Tensor> inputs) {
  if (inputs.size() != program.inputs().size()) {
    fail(ErrorCode::invalid_input, "the model takes {} inputs and was given {}",
         program.inputs().size(), inputs.size());
  }
  Execution execution(program);
  for (size_t i = 0; i < inputs.size(); ++i) {
    execution.set_input(static_cast<int>(i), inputs[i]);
    inputs[i] = Tensor::from_bytes(program.inputs()[i].info, inputs[i].bytes());
  }
  return inputs;
}

/// The checks read the constants of the file's own graph, which may lie in a mapping.
void check_files(const Comparison& comparison) {
  check_files_unchanged(comparison.program.impl().model().module());
  if (comparison.twin) check_files_unchanged(comparison.twin->module());
}

bool check_inputs(const Program& program, const std::vector<Tensor>& inputs, Findings& findings) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const auto problem = find_input_problem(inputs[i])) {
      findings.blame(
          {DiffCause::input,
           {},
           fmt::format("input {} ({}) {}", i, quote(program.inputs()[i].name), *problem)});
      return false;
    }
  }
  return true;
}

/// After a check has run to its end, gives each operator that it skipped a note that says why.
void explain_untested(const Comparison& comparison, Findings& findings) {
  const Plan& plan = comparison.program.impl().main_plan();
  const std::shared_ptr<const CompiledGraph> whole = comparison.program.impl().whole();
  std::vector<bool> has_node(whole->graph().operators.size());
  const auto mark = [&](const Node& node, bool is_left) {
    has_node[static_cast<size_t>(node.source_op)] = is_left;
  };
  for (const Node& node : whole->graph().nodes) mark(node, true);
  // Planning the first stage has folded what follows from its shapes.
  for (const NodeId id :
       whole->nodes().first(plan.links.next ? plan.links.next->start : whole->nodes().size())) {
    mark(whole->graph().node(id), false);
  }
  for (const Node& node : plan.graph->nodes) mark(node, true);
  for (OperatorDiff& op : findings.report().ops) {
    if (op.cumulative_error || !op.note.empty()) continue;
    if (!has_node[static_cast<size_t>(op.index)]) {
      op.note = "not run: folded into a constant";
      op.isolated_error = op.cumulative_error = 0;
    } else {
      op.note = comparison.twin ? "no match in the twin"
                                : "not run: it cancels out, or no output needs it";
    }
  }
}

/// Keeping operators in float32 changes what is fused and rewritten around them, which can expose
/// other results to float16. So this reruns the check with the advised operators in float32, and
/// adds to the list until the check passes or advises no more.
void complete_fp32_advice(const Comparison& comparison, Findings& findings) {
  const ProgramImpl& program = comparison.program.impl();
  const std::vector<int>& advised = findings.report().keep_fp32;
  for (size_t tried = 0; advised.size() > tried;) {
    tried = advised.size();
    CompileOptions options = program.options();
    for (const int op : advised) options.keep_fp32.push_back(std::to_string(op));
    Comparison retry = comparison;
    retry.program = program.model().compile(options);
    Findings rerun(program.source_graph());
    for (int trial = 0; trial < comparison.trials; ++trial) {
      check_backend(retry, make_trial(comparison, trial).inputs, rerun);
    }
    if (rerun.report().ok) return;
    findings.advise_fp32(rerun.report().keep_fp32);
    if (advised.size() == tried) {
      findings.remark("uncured", "With the flag below, this remains: " + rerun.fault()->what);
    }
  }
}

}  // namespace

Trial make_trial(const Comparison& comparison, int trial) {
  Trial made{comparison, comparison.inputs(trial)};
  made.comparison.program = for_inputs(comparison.program, made.inputs);
  made.inputs = fit_inputs(made.comparison.program, std::move(made.inputs));
  return made;
}

int count_trials(size_t samples, int repeats) {
  if (repeats < 1 || samples == 0) return repeats;
  if (samples > static_cast<size_t>(std::numeric_limits<int>::max() / repeats)) {
    fail(ErrorCode::invalid_argument, "{} trials of {} samples are too many", repeats, samples);
  }
  return static_cast<int>(samples) * repeats;
}

std::optional<Tolerance> make_tolerance(std::optional<double> atol, std::optional<double> rtol) {
  if (!atol && !rtol) return std::nullopt;
  for (const double value : {atol.value_or(0), rtol.value_or(0)}) {
    if (!std::isfinite(value) || value < 0) {
      fail(ErrorCode::invalid_argument, "a tolerance must be finite and not negative, not {}",
           value);
    }
  }
  return Tolerance{atol.value_or(0), rtol.value_or(0)};
}

Findings run_comparison(const Comparison& comparison) {
  if (comparison.trials < 1) {
    fail(ErrorCode::invalid_argument, "cannot make {} trials; give 1 or more", comparison.trials);
  }
  if (comparison.runner && comparison.twin) {
    fail(ErrorCode::invalid_argument, "give a runner or a candidate model, not both");
  }
  const auto check_candidate = comparison.runner ? check_runner
                               : comparison.twin ? check_twin
                                                 : check_backend;
  Findings findings(comparison.program.impl().source_graph());
  for (int trial = 0; trial < comparison.trials && !findings.report().runner_error; ++trial) {
    check_files(comparison);
    findings.start_trial(trial);
    const auto [shaped, inputs] = make_trial(comparison, trial);
    if (!check_inputs(shaped.program, inputs, findings)) break;
    check_candidate(shaped, inputs, findings);
  }
  if (findings.fault() && comparison.samples > 0) {
    findings.report().failing_sample = findings.fault()->trial % comparison.samples;
  }
  if (!findings.outputs().empty()) explain_untested(comparison, findings);
  if (findings.report().ok) findings.report().keep_fp32.clear();
  complete_fp32_advice(comparison, findings);
  if (comparison.twin) advise_exclusions(comparison, findings);
  check_files(comparison);
  findings.report().verdict = write_verdict(comparison, findings);
  return findings;
}

}  // namespace verify

DiffReport diff(const Model& model, const DiffOptions& options) {
  return diff(model.compile({.backend = options.runner ? "reference" : options.backend}), options);
}

DiffReport diff(const Program& compiled, const DiffOptions& options) {
  const std::vector<std::vector<Tensor>>& samples = options.samples;
  if (!samples.empty() && !options.inputs.empty()) {
    fail(ErrorCode::invalid_argument, "give inputs or samples, not both");
  }
  const std::vector<Tensor>& first = samples.empty() ? options.inputs : samples.front();
  const Program program = for_inputs(compiled, first);
  const auto inputs = [&](int trial) {
    if (!samples.empty()) return samples[static_cast<size_t>(trial) % samples.size()];
    std::vector<Tensor> tensors = options.inputs;
    for (size_t i = 0; options.inputs.empty() && i < program.inputs().size(); ++i) {
      tensors.push_back(
          generate(program.inputs()[i].info, {}, options.seed + static_cast<uint64_t>(trial), i));
    }
    return tensors;
  };
  std::optional<Model> twin;
  if (options.candidate)
    twin = verify::with_inputs_in_order(*options.candidate, program.impl().model());
  return verify::run_comparison({program, options.runner, twin, inputs,
                                 verify::count_trials(samples.size(), options.trials),
                                 verify::make_tolerance(options.atol, options.rtol),
                                 static_cast<int>(samples.size())})
      .report();
}

}  // namespace ferrule

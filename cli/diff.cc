#include <algorithm>
#include <memory>
#include <optional>

#include "backends/registry.h"
#include "base/file.h"
#include "command.h"
#include "compiler/program_impl.h"
#include "compiler/specialize.h"
#include "diff/reduce.h"
#include "diff/report/diff_html.h"
#include "diff/report/verdict.h"
#include "diff/twin/twin_setup.h"
#include "diff_output.h"
#include "diff_runner.h"
#include "diff_samples.h"
#include "input_flags.h"
#include "model_flags.h"
#include "platform/memory.h"
#include "tensor/generate.h"
#include "text.h"

namespace ferrule::cli {
namespace {

constexpr double kDefaultTimeoutSeconds = 120;

constexpr const char* kDiffExamples =
    R"(A folder as an INPUT gives one sample for each of its files, and all are checked.

Examples:
  ferrule diff model.tflite --trials 20
  ferrule diff model.tflite --runner 'python3 runners/litert.py' --reduce bug --html bug.html
  ferrule diff float.tflite photo.jpg --range=0:1 --candidate int8.tflite
  ferrule diff float.onnx photos/ --range=0:1 --candidate int8.onnx)";

struct DiffFlags {
  ModelFlags model;
  InputFlags inputs;
  std::string runner;
  std::optional<double> timeout;
  std::string candidate;
  int trials = 1;
  std::optional<double> atol;
  std::optional<double> rtol;
  std::string reduce;
  std::string html;
};

/// Reads the inputs of each trial. Generated ones move on by one seed with each.
class TrialInputs {
 public:
  /// Reads every sample, so that a bad file is refused before the slow part.
  TrialInputs(std::vector<Sample> samples, const Program& program, const CompileOptions& compile)
      : samples_(std::move(samples)), metadata_(program), max_memory_(compile.max_memory) {
    const Model& model = program.impl().model();
    for (Sample& sample : samples_) {
      const bool is_first = specs_.empty();
      specs_.push_back(is_first ? program.inputs()
                                : input_specs(model, sample.flags.with_shapes(model, compile)));
      std::vector<Tensor> tensors = read(specs_.size() - 1);
      if (is_first) first_ = std::move(tensors);
      sample.flags.reading.warn = [](std::string_view /*message*/) {};
    }
  }

  std::vector<Tensor> at(int trial) const {
    const size_t sample = static_cast<size_t>(trial) % samples_.size();
    const InputFlags& flags = samples_[sample].flags;
    std::vector<Tensor> tensors = sample == 0 ? first_ : read(sample);
    if (trial == 0) return tensors;
    const std::vector<std::string> sources = flags.sources(specs_[sample], Missing::random);
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (std::optional<Generator> generator = parse_generator(sources[i])) {
        generator->seed =
            generator->seed.value_or(flags.reading.seed) + static_cast<uint64_t>(trial);
        tensors[i] = generate(tensors[i].info(), *generator, 0, i);
      }
    }
    return tensors;
  }

  const std::string& name(int sample) const { return samples_[static_cast<size_t>(sample)].name; }

 private:
  std::vector<Tensor> read(size_t sample) const {
    return samples_[sample].flags.load(specs_[sample], Missing::random, metadata_, max_memory_);
  }

  std::vector<Sample> samples_;
  processing::Metadata metadata_;
  size_t max_memory_;
  /// By sample.
  std::vector<std::vector<TensorSpec>> specs_;
  /// Only the first sample stays in memory.
  std::vector<Tensor> first_;
};

verify::Comparison make_comparison(const DiffFlags& flags, const CompileOptions& compile) {
  const Model model = Model::load(flags.model.path);
  std::vector<Sample> samples = list_samples(flags.inputs);
  const size_t count = samples[0].name.empty() ? 0 : samples.size();
  verify::Comparison comparison{
      .program = model.compile(samples[0].flags.with_shapes(model, compile)),
      .trials = verify::count_trials(count, flags.trials),
      .tolerance = verify::make_tolerance(flags.atol, flags.rtol),
      .samples = static_cast<int>(count)};
  const Module& module = comparison.program.impl().model().module();
  if (!flags.reduce.empty()) expect_extractable(module);
  if (!flags.runner.empty()) {
    comparison.runner = make_command_runner(
        flags.runner, flags.timeout.value_or(kDefaultTimeoutSeconds), module.format);
  }
  if (!flags.candidate.empty())
    comparison.twin = verify::with_inputs_in_order(Model::load(flags.candidate), model);
  const auto inputs =
      std::make_shared<TrialInputs>(std::move(samples), comparison.program, compile);
  comparison.inputs = [inputs](int trial) { return inputs->at(trial); };
  comparison.sample_file = [inputs](int sample) { return inputs->name(sample); };
  return comparison;
}

/// A submodel numbers its operators anew, so per-operator options cannot carry over. All of it is
/// compiled with the backend and precision that the faulty operator had.
void take_operator_options(const Program& program, const verify::Fault& fault,
                           CompileOptions& compile) {
  compile.assign.clear();
  compile.keep_fp32.clear();
  const Plan& plan = program.impl().main_plan();
  const std::vector<Fallback> fallbacks = program.impl().fallbacks();
  const int op = fault.ops.empty() ? -1 : fault.ops.front();
  const auto moved = std::ranges::find(fallbacks, op, &Fallback::op);
  if (moved != fallbacks.end()) compile.backend = moved->backend;
  if (!has_fp16(compile) ||
      (op >= 0 && plan.routing.operator_options[static_cast<size_t>(op)].keeps_fp32)) {
    compile.precision = Precision::fp32;
  }
}

/// Saves a submodel that shows the fault, adds the outcome to the remarks, and describes the
/// submodel for --json.
Json save_reproducer(const verify::Comparison& comparison, CompileOptions compile,
                     const std::string& folder, verify::Findings& findings) {
  // A submodel has one graph, with its shapes already applied.
  compile.signature.clear();
  compile.shapes.clear();
  if (findings.fault()) take_operator_options(comparison.program, *findings.fault(), compile);
  const auto compile_submodel = [&](const Model& submodel) { return submodel.compile(compile); };
  const auto reproducer = findings.fault()
                              ? verify::reduce(comparison, *findings.fault(), compile_submodel)
                              : std::nullopt;
  if (!reproducer) {
    findings.remark("reproducer", "No submodel fails on its own, so none was saved.");
    return {};
  }
  const verify::SavedReproducer saved = verify::save_reproducer(*reproducer, folder);
  warn_of_renamed(saved.kept);
  const std::string path = saved.model.string();
  findings.remark("reproducer",
                  fmt::format("Saved operators [{}, {}) as {}, with inputs and expected outputs.",
                              reproducer->begin, reproducer->end, quote(path)));
  return Json::Object{{"model", path}, {"begin", reproducer->begin}, {"end", reproducer->end}};
}

std::string describe(const DiffFlags& flags, const verify::Comparison& comparison) {
  const std::string& named = flags.runner.empty() ? flags.candidate : flags.runner;
  return fmt::format("{} on the reference, against {}{}", quote(flags.model.path),
                     verify::describe_candidate(comparison),
                     named.empty() ? "" : " " + quote(named));
}

ExitCode run_diff(const DiffFlags& flags, bool json) {
  platform::return_large_blocks_promptly();
  CompileOptions compile = flags.model.compile;
  if (flags.runner.empty() && flags.timeout) {
    fail(ErrorCode::invalid_argument, "--timeout bounds the calls of a --runner; give one");
  }
  if (!flags.runner.empty()) {
    if (compile.backend != CompileOptions().backend) {
      fail(ErrorCode::invalid_argument, "give --backend or --runner as the candidate, not both");
    }
    compile.backend = "reference";
  }
  const verify::Comparison comparison = make_comparison(flags, compile);
  verify::Findings findings = verify::run_comparison(comparison);

  const Json reproducer =
      flags.reduce.empty() ? Json() : save_reproducer(comparison, compile, flags.reduce, findings);
  findings.report().verdict = verify::write_verdict(comparison, findings);
  if (!flags.html.empty()) {
    write_file_atomically(flags.html, verify::render_html(findings, describe(flags, comparison)));
  }
  if (json) {
    Json::Object members = to_json(findings.report());
    const std::optional<int> sample = findings.report().failing_sample;
    members.emplace_back("failing_sample", sample ? Json(comparison.sample_file(*sample)) : Json());
    members.emplace_back("reproducer", reproducer);
    print_json(std::move(members));
  } else {
    print_report(findings.report());
  }
  return findings.report().ok ? ExitCode::success : ExitCode::comparison_failed;
}

}  // namespace

Command diff_command() {
  const auto flags = std::make_shared<DiffFlags>();
  std::vector<Option> options;
  flags->model.add_to(options);
  flags->inputs.add_to(options);
  flags->model.add_backend_to(options);
  options.insert(
      options.end(),
      {text_option("--runner", "COMMAND", flags->runner,
                   "Check another runtime, called as COMMAND MODEL_FILE INPUT_DIR OUTPUT_DIR"),
       number_option("--timeout", "SECONDS", flags->timeout,
                     "Longest call of the runner (default: 120)", 0.001),
       text_option("--candidate", "MODEL2", flags->candidate,
                   "Check an edited or quantized twin of MODEL"),
       number_option("--trials", "N", flags->trials,
                     "Repeat on fresh generated inputs (default: 1)", 1),
       number_option("--atol", "X", flags->atol,
                     "Allow atol + rtol * |expected| in place of the derived bounds", 0.0),
       number_option("--rtol", "X", flags->rtol, "See --atol", 0.0),
       text_option("--reduce", "DIR", flags->reduce, "Save the smallest failing submodel there"),
       text_option("--html", "FILE", flags->html, "Write a self-contained report")});
  return {"diff", "Check a candidate against the reference, operator by operator",
          std::string(kInputHelp) + kDiffExamples, std::move(options),
          [flags](bool json) { return run_diff(*flags, json); }};
}

}  // namespace ferrule::cli

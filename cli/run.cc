#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>

#include "command.h"
#include "compiler/specialize.h"
#include "data/audio_input.h"
#include "ferrule/execution.h"
#include "input_flags.h"
#include "json.h"
#include "model_flags.h"
#include "run/answer.h"
#include "run/carried_state.h"
#include "run/stacked_tensors.h"
#include "run/tensor_summary.h"
#include "runtime/execution_impl.h"
#include "saved_variables.h"
#include "tensor/output_folder.h"
#include "text.h"

namespace ferrule::cli {
namespace {

/// The names that --output writes. A run that resumes in place is the same run as the one that
/// stopped there, so it leaves the stop's files, unless it stops again.
constexpr const char* kAllResults = R"((output|tensor|variable|op|op_\d+)_\d+\.npy)";
constexpr const char* kResultsAfterStop = R"((output|op|op_\d+)_\d+\.npy)";

constexpr const char* kRunExamples = R"(Operators are numbered as `ferrule inspect` lists them.

Examples:
  ferrule run model.tflite photo.jpg
  ferrule run model.tflite photo.jpg --range=-1:1 --labels labels.txt
  ferrule run hugging-face-folder *.jpg --probabilities
  ferrule run yolo.onnx photo.jpg --boxes boxes.png
  ferrule run keywords.tflite speech.flac --rate 16000 --windows
  ferrule run segmenter.tflite photo.jpg --fit letterbox --mask mask.png
  ferrule run model.tflite input.npy --output results
  ferrule run model.tflite input.npy --fetch 9 --output results
  ferrule run model.tflite input.npy --to 10 --output state
  ferrule run model.tflite --from 10 --resume state)";

struct RunFlags {
  ModelFlags model;
  InputFlags inputs;
  AnswerFlags answer;
  std::string output;
  bool windows = false;
  std::vector<std::string> carry;
  std::optional<int> from;
  std::optional<int> to;
  std::string resume;
  std::vector<std::string> fetch;
};

/// A tensor to show and save. The file's name is made of numbers only: a tensor's own name comes
/// from the model, and must never become a path.
struct Wanted {
  TensorSpec spec;
  std::string role;
  std::string file_name;
};

Wanted by_id(const TensorSpec& spec) {
  return {spec, fmt::format("tensor {}", spec.id), fmt::format("tensor_{}.npy", spec.id)};
}

Wanted by_operator(const ProgramImpl& program, TensorId id) {
  const Graph& graph = program.source_graph();
  const TensorSpec spec = make_spec(graph, id);
  const int op = program.producer(id);
  if (op < 0) return by_id(spec);
  const std::vector<TensorId>& outputs = graph.operators[static_cast<size_t>(op)].outputs;
  const auto position = std::ranges::find(outputs, id) - outputs.begin();
  const std::string role = describe_operator(graph, op);
  if (position == 0) return {spec, role, fmt::format("op_{}.npy", op)};
  return {spec, fmt::format("{} output {}", role, position),
          fmt::format("op_{}_{}.npy", op, position)};
}

/// The fetched tensors of a run of operators [start, stop), each once.
std::vector<Wanted> resolve_fetches(const RunFlags& flags, const ProgramImpl& program, int start,
                                    int stop) {
  std::vector<Wanted> fetches;
  std::set<TensorId> seen;
  const auto add = [&](TensorId id) {
    if (seen.insert(id).second) fetches.push_back(by_operator(program, id));
  };
  for (const std::string& text : flags.fetch) {
    if (text != "all") {
      add(program.resolve(text));
      continue;
    }
    for (int op = start; op < stop; ++op) {
      std::ranges::for_each(program.source_graph().operators[static_cast<size_t>(op)].outputs, add);
    }
  }
  return fetches;
}

void check_stages(const RunFlags& flags, int start, int stop, int operator_count) {
  if (flags.from.has_value() == flags.resume.empty()) {
    fail(ErrorCode::invalid_argument,
         "--from K and --resume DIR go together; DIR is what `--to K --output DIR` wrote");
  }
  if (flags.from && !flags.inputs.arguments.empty()) {
    fail(ErrorCode::invalid_argument, "--from takes no INPUT: it reads its tensors from --resume");
  }
  if (std::max(start, stop) > operator_count) {
    fail(ErrorCode::invalid_argument, "--{} {} is past the end: the model has {} operators",
         stop > operator_count ? "to" : "from", std::max(start, stop), operator_count);
  }
  if (start > stop) fail(ErrorCode::invalid_argument, "--from {} is after --to {}", start, stop);
  if (flags.to && flags.answer.needs_outputs()) {
    fail(ErrorCode::invalid_argument,
         "--labels, --top and --probabilities need the model's outputs; drop --to");
  }
  if (flags.answer.needs_photo() && (flags.to || flags.from)) {
    fail(ErrorCode::invalid_argument,
         "--mask needs a whole run, and so do boxes; drop --to and --from");
  }
}

void set_inputs(const InputFlags& inputs, const Program& program, Execution& execution) {
  int index = 0;
  const processing::Metadata metadata(program);
  for (const Tensor& input : inputs.load(program.inputs(), Missing::refuse, metadata,
                                         program.impl().options().max_memory)) {
    execution.set_input(index++, input);
  }
}

void resume(const RunFlags& flags, Execution& execution) {
  for (const TensorSpec& spec : execution.live_tensors(*flags.from)) {
    const auto path = std::filesystem::path(flags.resume) / by_id(spec).file_name;
    if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
      fail(ErrorCode::invalid_input,
           "a run from operator {0} needs {1}, which is missing; `--to {0} --output DIR` writes it",
           *flags.from, quote(path.string()));
    }
    execution.feed(spec, load_array(path, spec, flags.inputs.reading));
  }
  load_variables(execution, *flags.from, flags.resume);
}

std::vector<Wanted> outputs_of(const Program& program) {
  std::vector<Wanted> outputs;
  for (const TensorSpec& spec : program.outputs()) {
    const size_t i = outputs.size();
    outputs.push_back({spec, fmt::format("output {}", i), fmt::format("output_{}.npy", i)});
  }
  return outputs;
}

/// The model's outputs or, at a stop, what a resumed run needs.
std::vector<Wanted> results_of(const RunFlags& flags, const Program& program,
                               const Execution& execution) {
  if (!flags.to) return outputs_of(program);
  std::vector<Wanted> results;
  for (const TensorSpec& spec : execution.live_tensors(*flags.to)) results.push_back(by_id(spec));
  return results;
}

/// Saves and shows the tensors of a finished run.
class Reporter {
 public:
  Reporter(const RunFlags& flags, Execution& execution, bool json)
      : flags_(flags), execution_(execution), json_(json) {}

  /// Refuses a tensor that the run did not give before any file is written.
  void report(std::span<const Wanted> results, std::span<const Wanted> fetches,
              const Answer& answer) const {
    for (const Wanted& wanted : fetches) value_of(wanted);
    std::optional<OutputFolder> folder;
    if (!flags_.output.empty())
      add_files(folder.emplace(flags_.output, reserved_names()), results, fetches);
    answer.save_pictures();
    if (folder) warn_of_renamed(folder->commit());
    Json::Object object = show(results, fetches, answer);
    if (json_) print_json(std::move(object));
  }

  /// Prints the run, unless JSON is asked for, and returns it as JSON.
  Json::Object show(std::span<const Wanted> results, std::span<const Wanted> fetches,
                    const Answer& answer) const {
    Json::Array shown_results;
    Json::Array shown_fetches;
    for (const Wanted& wanted : results) {
      shown_results.push_back(show(wanted, answer.ranking(shown_results.size())));
    }
    for (const Wanted& wanted : fetches) shown_fetches.push_back(show(wanted, {}));
    Json::Object object = {{flags_.to ? "tensors" : "outputs", shown_results},
                           {"fetched", shown_fetches}};
    answer.add_to(object);
    if (!json_) answer.print();
    return object;
  }

 private:
  const Tensor& value_of(const Wanted& wanted) const {
    return execution_.impl().read(execution_.impl().program().resolve(wanted.spec));
  }

  const char* reserved_names() const {
    std::error_code ignored;
    const bool in_place = std::filesystem::equivalent(flags_.output, flags_.resume, ignored);
    return in_place && !flags_.to ? kResultsAfterStop : kAllResults;
  }

  void add_files(OutputFolder& folder, std::span<const Wanted> results,
                 std::span<const Wanted> fetches) const {
    for (const Wanted& wanted : results) folder.add(wanted.file_name, value_of(wanted));
    for (const Wanted& wanted : fetches) folder.add(wanted.file_name, value_of(wanted));
    if (flags_.to) save_variables(execution_, *flags_.to, folder);
  }

  Json show(const Wanted& wanted, const Ranking& ranking) const {
    const Tensor& tensor = value_of(wanted);
    TensorSummary summary(wanted.spec, tensor);
    summary.top = ranking.top;
    summary.labelled = ranking.labelled;
    if (!flags_.output.empty()) {
      summary.file = (std::filesystem::path(flags_.output) / wanted.file_name).string();
    }
    if (!json_) summary.print(wanted.role);
    if (summary.non_finite > 0) {
      print_warning(fmt::format("{} {} is not finite: {} of its {} values are NaN or infinite",
                                wanted.role, quote(wanted.spec.name), summary.non_finite,
                                tensor.element_count()));
    }
    return summary.to_json();
  }

  const RunFlags& flags_;
  Execution& execution_;
  bool json_;
};

/// Shows one run after another, and saves their outputs stacked along a new first axis.
class Series {
 public:
  Series(const RunFlags& flags, const Program& program, bool json)
      : flags_(flags),
        labels_(flags.answer.labels, program),
        outputs_(outputs_of(program)),
        stacks_(flags.output.empty() ? 0 : outputs_.size()),
        json_(json) {}

  /// `sources` are the inputs of the finished run, and `start` is the second of its window.
  void add(const Program& program, Execution& execution, const InputFlags& inputs,
           std::span<const std::string> sources, const std::string& name,
           std::optional<double> start) {
    const Answer answer(flags_.answer, program, execution, sources, inputs.reading, labels_);
    for (int i = 0; StackedTensors & stack : stacks_) stack.add(execution.peek_output(i++));
    if (!json_)
      fmt::print("{}{}\n", printable(name), start ? fmt::format(" at {:.6g} s", *start) : "");
    Json::Object run = {{"input", name}, {"start", start}};
    std::ranges::move(Reporter(flags_, execution, json_).show(outputs_, {}, answer),
                      std::back_inserter(run));
    if (json_) runs_.emplace_back(std::move(run));
  }

  void finish() {
    if (!flags_.output.empty()) {
      OutputFolder folder(flags_.output, kAllResults);
      for (size_t i = 0; i < stacks_.size(); ++i)
        folder.add(outputs_[i].file_name, stacks_[i].tensor());
      warn_of_renamed(folder.commit());
    }
    if (json_) print_json({{"runs", std::move(runs_)}});
  }

 private:
  const RunFlags& flags_;
  LabelSource labels_;
  std::vector<Wanted> outputs_;
  std::vector<StackedTensors> stacks_;
  Json::Array runs_;
  bool json_;
};

void run_windows(const RunFlags& flags, const InputFlags& inputs, const Program& program,
                 Series& series) {
  const std::vector<std::string> sources = inputs.sources(program.inputs(), Missing::empty);
  const auto recording = std::ranges::find_if(sources, processing::is_audio_file);
  if (std::ranges::count_if(sources, processing::is_audio_file) != 1) {
    fail(ErrorCode::invalid_argument, "--windows needs one recording among the inputs of a run");
  }
  const auto position = static_cast<int>(recording - sources.begin());
  processing::InputOptions reading = inputs.reading;
  reading.metadata = processing::Metadata(program);
  const TensorSpec& input = program.inputs()[position];
  const std::vector<Tensor> windows = load_windows(*recording, input, reading);
  const processing::AudioInput clock(input, reading.audio, reading.metadata);

  Execution execution(program);
  CarriedState state(program, sources, position, reading, flags.carry);
  for (size_t i = 0; i < windows.size(); ++i) {
    state.set_inputs(execution);
    execution.set_input(position, windows[i]);
    execution.run();
    state.take_from(execution);
    series.add(program, execution, inputs, sources, *recording,
               clock.start_of(i, windows[i].shape()));
  }
}

void run_series(const RunFlags& flags, const Model& model, std::span<const InputFlags> samples,
                bool json) {
  if (flags.to || flags.from || !flags.resume.empty() || !flags.fetch.empty() ||
      flags.answer.draws()) {
    fail(ErrorCode::invalid_argument,
         "--to, --from, --fetch, --mask and --boxes are for one run, not for several inputs or "
         "--windows");
  }
  std::optional<Program> program;
  std::optional<Series> series;
  for (const InputFlags& inputs : samples) {
    const CompileOptions options = inputs.with_shapes(model, flags.model.compile);
    program = program ? program->resized(options.shapes) : model.compile(options);
    if (!series) series.emplace(flags, *program, json);
    if (flags.windows) {
      run_windows(flags, inputs, *program, *series);
      continue;
    }
    Execution execution(*program);
    set_inputs(inputs, *program, execution);
    execution.run();
    const std::vector<std::string> sources = inputs.sources(program->inputs(), Missing::refuse);
    series->add(*program, execution, inputs, sources, sources.front(), std::nullopt);
  }
  if (series) series->finish();
}

void run_once(const RunFlags& flags, const Model& model, bool json) {
  const Program program = model.compile(flags.inputs.with_shapes(model, flags.model.compile));
  const int start = flags.from.value_or(0);
  const int stop = flags.to.value_or(program.operator_count());
  check_stages(flags, start, stop, program.operator_count());
  LabelSource labels(flags.answer.labels, program);
  const std::vector<Wanted> fetches = resolve_fetches(flags, program.impl(), start, stop);

  ExecutionOptions options;
  for (const Wanted& fetch : fetches) options.keep.emplace_back(fetch.spec);
  Execution execution(program, options);
  if (flags.from) {
    resume(flags, execution);
  } else {
    set_inputs(flags.inputs, program, execution);
  }
  execution.run_from(start, stop);

  const std::vector<std::string> sources = flags.inputs.sources(program.inputs(), Missing::empty);
  const Answer answer =
      flags.to ? Answer()
               : Answer(flags.answer, program, execution, sources, flags.inputs.reading, labels);
  Reporter(flags, execution, json).report(results_of(flags, program, execution), fetches, answer);
}

ExitCode run_model(const RunFlags& flags, bool json) {
  if (!flags.carry.empty() && !flags.windows)
    fail(ErrorCode::invalid_argument, "--carry needs --windows");
  const Model model = Model::load(flags.model.path, flags.model.load);
  const std::vector<InputFlags> samples = flags.inputs.samples(
      choose_signature(model.module(), flags.model.compile.signature).inputs.size());
  if (samples.size() > 1 || flags.windows) {
    run_series(flags, model, samples, json);
  } else {
    run_once(flags, model, json);
  }
  return ExitCode::success;
}

}  // namespace

Command run_command() {
  const auto flags = std::make_shared<RunFlags>();
  std::vector<Option> options = {
      text_option("--output", "DIR", flags->output, "Write output_<i>.npy files into this folder"),
      flag_option("--windows", flags->windows,
                  "Run a long recording window by window, with state carried"),
      repeated_option(
          "--carry", "INPUT=OUTPUT", flags->carry,
          "With --windows, feed that output back, where shapes do not tell; repeatable"),
      number_option("--to", "K", flags->to,
                    "Stop before operator K; --output gets the tensors still needed", 0),
      number_option("--from", "K", flags->from, "Start at operator K, with --resume", 0),
      text_option("--resume", "DIR", flags->resume, "The folder that --to K --output DIR wrote"),
      repeated_option("--fetch", "K|K:N|NAME|all", flags->fetch,
                      "Also show and save this tensor; repeatable")};
  flags->answer.add_to(options);
  flags->model.add_backend_to(options);
  flags->model.add_to(options);
  flags->model.add_load_to(options);
  flags->inputs.add_to(options);
  return {"run", "Run a model on its inputs", std::string(kInputHelp) + kRunExamples,
          std::move(options), [flags](bool json) { return run_model(*flags, json); }};
}

}  // namespace ferrule::cli

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>

#include "command.h"
#include "data/labels.h"
#include "ferrule/execution.h"
#include "input_flags.h"
#include "json.h"
#include "label_flags.h"
#include "mask_output.h"
#include "model_flags.h"
#include "runtime/execution_impl.h"
#include "saved_variables.h"
#include "tensor/output_folder.h"
#include "tensor_summary.h"
#include "text.h"

namespace ferrule::cli {
namespace {

constexpr size_t kDefaultTop = 5;

/// The names that --output writes. A run that resumes in place is the same run as the one that
/// stopped there, so it leaves the stop's files, unless it stops again.
constexpr const char* kAllResults = R"((output|tensor|variable|op|op_\d+)_\d+\.npy)";
constexpr const char* kResultsAfterStop = R"((output|op|op_\d+)_\d+\.npy)";

constexpr const char* kRunExamples = R"(Operators are numbered as `ferrule inspect` lists them.

Examples:
  ferrule run model.tflite photo.jpg
  ferrule run model.tflite photo.jpg --range=-1:1 --labels labels.txt
  ferrule run segmenter.tflite photo.jpg --fit letterbox --mask mask.png
  ferrule run model.tflite input.npy --output results
  ferrule run model.tflite input.npy --fetch 9 --output results
  ferrule run model.tflite input.npy --to 10 --output state
  ferrule run model.tflite --from 10 --resume state)";

struct RunFlags {
  ModelFlags model;
  InputFlags inputs;
  LabelFlags labels;
  std::string output;
  std::string mask;
  std::optional<size_t> top;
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
  /// The best classes, if it is ranked, and whether their names are known.
  std::vector<processing::RankedClass> top;
  bool labelled = false;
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
  if (flags.to && (flags.top || flags.labels.given())) {
    fail(ErrorCode::invalid_argument, "--labels and --top need the model's outputs; drop --to");
  }
  if (!flags.mask.empty() && (flags.to || flags.from)) {
    fail(ErrorCode::invalid_argument, "--mask needs a whole run; drop --to and --from");
  }
}

/// Ranks the outputs that have labels or, with --top and no file of labels, all lists of scores.
/// It goes by the shapes that the run gave them.
void rank_outputs(const RunFlags& flags, const Execution& execution, LabelSource& labels,
                  std::span<Wanted> outputs) {
  std::vector<std::string> shapes;
  bool any_ranked = false;
  for (int i = 0; Wanted & output : outputs) {
    const Tensor& scores = execution.peek_output(i++);
    shapes.push_back(to_string(scores.shape()));
    const size_t classes = processing::class_count(scores.info());
    const std::vector<std::string> names = labels.names(output.spec, classes);
    output.labelled = !names.empty();
    if (output.labelled || (flags.top && classes > 0 && flags.labels.file.empty())) {
      output.top = processing::top_classes(scores, flags.top.value_or(kDefaultTop), names);
      any_ranked = true;
    }
  }
  labels.check_used(join(shapes));
  if (flags.top && !any_ranked) {
    fail(ErrorCode::invalid_argument, "--top needs an output with a score per class, not {}",
         join(shapes));
  }
}

void set_inputs(const RunFlags& flags, const Program& program, Execution& execution) {
  int index = 0;
  const processing::Metadata metadata(program);
  for (const Tensor& input : flags.inputs.load(program.inputs(), Missing::refuse, metadata,
                                               flags.model.compile.max_memory)) {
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

/// The model's outputs or, at a stop, what a resumed run needs.
std::vector<Wanted> results_of(const RunFlags& flags, const Program& program,
                               const Execution& execution) {
  std::vector<Wanted> results;
  if (flags.to) {
    for (const TensorSpec& spec : execution.live_tensors(*flags.to)) results.push_back(by_id(spec));
    return results;
  }
  for (const TensorSpec& spec : program.outputs()) {
    const size_t i = results.size();
    results.push_back({spec, fmt::format("output {}", i), fmt::format("output_{}.npy", i)});
  }
  return results;
}

/// Saves and shows the tensors of a finished run.
class Reporter {
 public:
  Reporter(const RunFlags& flags, Execution& execution, bool json)
      : flags_(flags), execution_(execution), json_(json) {}

  /// Refuses a tensor that the run did not give before any file is written.
  void report(std::span<const Wanted> results, std::span<const Wanted> fetches,
              const std::optional<MaskOutput>& mask) const {
    for (const Wanted& wanted : fetches) value_of(wanted);
    std::optional<OutputFolder> folder;
    if (!flags_.output.empty())
      add_files(folder.emplace(flags_.output, reserved_names()), results, fetches);
    if (mask) mask->save(flags_.mask);
    if (folder) commit(*folder);
    Json::Array shown_results;
    Json::Array shown_fetches;
    for (const Wanted& wanted : results) shown_results.push_back(show(wanted));
    for (const Wanted& wanted : fetches) shown_fetches.push_back(show(wanted));
    Json::Object object = {{flags_.to ? "tensors" : "outputs", shown_results},
                           {"fetched", shown_fetches}};
    if (mask && json_) object.emplace_back("mask", mask->to_json(flags_.mask));
    if (mask && !json_) mask->print(flags_.mask);
    if (json_) print_json(std::move(object));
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

  static void commit(OutputFolder& folder) {
    for (const auto& [from, to] : folder.commit()) {
      print_warning(fmt::format("{} was not written by an earlier run, so it is kept as {}",
                                quote(from.string()), quote(to.string())));
    }
  }

  Json show(const Wanted& wanted) const {
    const Tensor& tensor = value_of(wanted);
    TensorSummary summary(wanted.spec, tensor);
    summary.top = wanted.top;
    summary.labelled = wanted.labelled;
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

ExitCode run_model(const RunFlags& flags, bool json) {
  const Model model = Model::load(flags.model.path);
  const Program program = model.compile(flags.inputs.with_shapes(model, flags.model.compile));
  const int start = flags.from.value_or(0);
  const int stop = flags.to.value_or(program.operator_count());
  check_stages(flags, start, stop, program.operator_count());
  LabelSource labels(flags.labels, program);
  const std::vector<Wanted> fetches = resolve_fetches(flags, program.impl(), start, stop);

  ExecutionOptions options;
  for (const Wanted& fetch : fetches) options.keep.emplace_back(fetch.spec);
  Execution execution(program, options);
  if (flags.from) {
    resume(flags, execution);
  } else {
    set_inputs(flags, program, execution);
  }
  execution.run_from(start, stop);

  std::optional<MaskOutput> mask;
  if (!flags.mask.empty()) mask.emplace(program, execution, flags.inputs, labels);
  std::vector<Wanted> results = results_of(flags, program, execution);
  if (!flags.to) rank_outputs(flags, execution, labels, results);
  Reporter(flags, execution, json).report(results, fetches, mask);
  return ExitCode::success;
}

}  // namespace

Command run_command() {
  const auto flags = std::make_shared<RunFlags>();
  std::vector<Option> options = {
      text_option("--output", "DIR", flags->output, "Write output_<i>.npy files into this folder"),
      text_option("--mask", "FILE.png", flags->mask, "Draw a segmentation over the photo"),
      number_option("--top", "K", flags->top, "How many classes to print (default: 5)", size_t{1}),
      number_option("--to", "K", flags->to,
                    "Stop before operator K; --output gets the tensors still needed", 0),
      number_option("--from", "K", flags->from, "Start at operator K, with --resume", 0),
      text_option("--resume", "DIR", flags->resume, "The folder that --to K --output DIR wrote"),
      repeated_option("--fetch", "K|K:N|NAME|all", flags->fetch,
                      "Also show and save this tensor; repeatable")};
  flags->labels.add_to(options);
  flags->model.add_backend_to(options);
  flags->model.add_to(options);
  flags->inputs.add_to(options);
  return {"run", "Run a model once", std::string(kInputHelp) + kRunExamples, std::move(options),
          [flags](bool json) { return run_model(*flags, json); }};
}

}  // namespace ferrule::cli

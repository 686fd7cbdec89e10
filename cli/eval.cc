#include <algorithm>
#include <memory>
#include <numeric>
#include <optional>

#include "bench/measure.h"
#include "command.h"
#include "compiler/partitioner.h"
#include "data/eval/evaluate.h"
#include "data/outputs/classes.h"
#include "input_flags.h"
#include "json.h"
#include "label_flags.h"
#include "model_flags.h"
#include "progress_bar.h"
#include "text.h"

namespace ferrule::cli {
namespace {

using processing::Classifier;
using processing::Evaluation;
using processing::Tally;

/// Limits the output, since a warning about one sample tends to repeat for all of them.
constexpr size_t kMaxWarnings = 5;

constexpr const char* kEvalExamples = R"(DATA is a folder that holds either:
  a folder of files for each class, named by its label or its number
  samples.npy, with a row for each sample, and labels.npy, with its class
For several inputs, each file is a .npz, or samples.npz has an array for each input.

Examples:
  ferrule eval model.tflite photos
  ferrule eval model.tflite photos --labels labels.txt --range=0:1 --fit crop
  ferrule eval model.tflite arrays --real-values --backend cpu,reference
  ferrule eval model.onnx photos --candidate quantized.onnx)";

struct EvalFlags {
  ModelFlags model;
  InputFlags inputs;
  LabelFlags labels;
  std::string data;
  std::string candidate;
  std::vector<std::string> backends;
  std::optional<int> scores;
};

/// The position of the output that holds the scores.
int find_scores(const EvalFlags& flags, const Program& program) {
  std::vector<int> found;
  std::vector<std::string> shapes;
  for (int i = 0; const TensorSpec& output : program.outputs()) {
    if (processing::class_count(output.info) > 1 && flags.scores.value_or(i) == i)
      found.push_back(i);
    shapes.push_back(to_string(output.info.shape));
    ++i;
  }
  if (found.size() == 1) return found.front();
  fail(ErrorCode::invalid_argument, "eval needs {}; the model gives {}",
       found.empty() ? "an output with a score for each of two or more classes"
                     : "--scores N to say which output holds the scores",
       join(shapes));
}

/// A model on a backend.
struct Entrant {
  std::string model;
  std::string backend;
  Program program;
};

std::vector<Entrant> compile_entrants(const EvalFlags& flags) {
  const CompileOptions& compile = flags.model.compile;
  const std::vector<std::string> backends =
      flags.backends.empty() ? std::vector{compile.backend} : flags.backends;
  std::vector<Entrant> entrants;
  for (const std::string& path : {flags.model.path, flags.candidate}) {
    if (path.empty()) continue;
    const Model model = Model::load(path, flags.model.load);
    for (const std::string& backend : backends) {
      entrants.push_back({path, backend, model.compile(options_for(backend, backends, compile))});
    }
  }
  return entrants;
}

processing::Classes classes_of(const EvalFlags& flags, const Program& program) {
  const TensorSpec& scores = program.outputs()[static_cast<size_t>(find_scores(flags, program))];
  const size_t count = processing::class_count(scores.info);
  LabelSource source(flags.labels, program);
  processing::Classes classes{count, source.for_classes(scores, count)};
  source.check_used(to_string(scores.info.shape));
  return classes;
}

void check_same_classes(const EvalFlags& flags, const Program& original, const Program& twin) {
  const int own_output = find_scores(flags, original);
  const int twin_output = find_scores(flags, twin);
  const size_t own = processing::class_count(original.outputs()[own_output].info);
  const size_t other = processing::class_count(twin.outputs()[twin_output].info);
  if (own != other || original.inputs().size() != twin.inputs().size()) {
    fail(ErrorCode::invalid_argument,
         "the model has {} inputs and {} classes, and the candidate {} and {}",
         original.inputs().size(), own, twin.inputs().size(), other);
  }
  if (flags.labels.given()) return;
  const std::vector<std::string> own_names = classes_of(flags, original).labels.names;
  const std::vector<std::string> other_names = classes_of(flags, twin).labels.names;
  if (own_names.empty() || other_names.empty()) return;
  const auto [ours, theirs] = std::ranges::mismatch(own_names, other_names);
  if (ours != own_names.end()) {
    fail(
        ErrorCode::invalid_argument,
        "class {} is {} in the model and {} in the candidate; if they mean the same, give --labels",
        ours - own_names.begin(), quote(*ours), quote(*theirs));
  }
}

/// For each input of the original, the position of the twin's: that of the same name if the two
/// models have the same names.
std::vector<int> matching_inputs(const Program& original, const Program& twin) {
  std::vector<int> in_order(original.inputs().size());
  std::iota(in_order.begin(), in_order.end(), 0);
  std::vector<int> by_name;
  for (const TensorSpec& input : original.inputs()) {
    const auto same = std::ranges::find(twin.inputs(), input.name, &TensorSpec::name);
    by_name.push_back(static_cast<int>(same - twin.inputs().begin()));
  }
  return std::ranges::is_permutation(by_name, in_order) ? by_name : in_order;
}

/// The twin's inputs, in the order and under the names by which the data set knows them. Converters
/// drop metadata, so a twin that has none is given the original's, which finds an input by its id.
std::vector<TensorSpec> twin_inputs(const Program& original, const Program& twin,
                                    processing::InputOptions& reading) {
  const processing::Metadata own(twin);
  const bool is_described = std::ranges::any_of(twin.inputs(), [&own](const TensorSpec& input) {
    try {
      return own.image(input).normalization || own.audio(input).sample_rate;
    } catch (const Error&) {
      return true;  // Loading a sample reports the error, unless the flags make up for it.
    }
  });
  if (is_described) reading.metadata = own;
  std::vector<TensorSpec> inputs;
  for (const int position : matching_inputs(original, twin)) {
    const TensorSpec& same = original.inputs()[inputs.size()];
    TensorSpec& input = inputs.emplace_back(twin.inputs()[position]);
    input.name = same.name;
    if (!is_described) input.id = same.id;
  }
  return inputs;
}

std::vector<Classifier> with_samples(const EvalFlags& flags, std::span<const Entrant> entrants,
                                     processing::InputOptions reading) {
  const Program& original = entrants.front().program;
  if (original.inputs().empty())
    fail(ErrorCode::invalid_argument, "eval needs a model with an input");
  const processing::Classes classes = classes_of(flags, original);
  reading.metadata = processing::Metadata(original);
  reading.fill_free_axes = true;
  std::shared_ptr dataset = open_dataset(flags.data, original.inputs(), classes, reading);
  std::vector<Classifier> classifiers;
  for (const Entrant& entrant : entrants) {
    if (!flags.candidate.empty() && classifiers.size() == entrants.size() / 2) {
      check_same_classes(flags, original, entrant.program);
      const std::vector<TensorSpec> inputs = twin_inputs(original, entrant.program, reading);
      dataset = open_dataset(flags.data, inputs, classes, reading);
      if (dataset->size() != classifiers.front().dataset->size()) {
        fail(ErrorCode::io, "{} changed while it was read", quote(flags.data));
      }
    }
    classifiers.push_back({entrant.program, find_scores(flags, entrant.program), dataset,
                           matching_inputs(original, entrant.program)});
  }
  return classifiers;
}

Evaluation evaluate(const EvalFlags& flags, std::span<const Entrant> entrants) {
  // Warnings wait, so that they do not break into the progress bar.
  std::vector<std::string> warnings;
  size_t warning_count = 0;
  processing::InputOptions reading = flags.inputs.reading;
  reading.warn = [&](std::string_view message) {
    if (std::ranges::count(warnings, message) == 0 && ++warning_count <= kMaxWarnings) {
      warnings.emplace_back(message);
    }
  };
  const std::vector<Classifier> classifiers = with_samples(flags, entrants, reading);
  std::optional<ProgressBar> bar(classifiers.front().dataset->size());
  Evaluation evaluation =
      processing::evaluate(classifiers, [&bar](size_t done) { bar->show(done); });
  bar.reset();

  std::ranges::for_each(warnings, print_warning);
  if (warning_count > kMaxWarnings) {
    print_warning(fmt::format("and {} more warnings", warning_count - kMaxWarnings));
  }
  for (const auto& [name, reason] : evaluation.unreadable) {
    const bool names_it = reason.find(quote(name)) != std::string::npos;
    print_warning(
        fmt::format("unreadable sample: {}{}", names_it ? "" : quote(name) + ": ", reason));
  }
  return evaluation;
}

double per_sample(size_t count, const Evaluation& evaluation) {
  return static_cast<double>(count) / static_cast<double>(evaluation.scored);
}

double throughput(const Tally& tally, const Evaluation& evaluation) {
  return static_cast<double>(evaluation.scored) / tally.seconds;
}

double agreement(const Tally& tally, const Evaluation& evaluation) {
  return per_sample(evaluation.scored - tally.top1_changes, evaluation);
}

void print_text(const Evaluation& evaluation, std::span<const Entrant> entrants, bool has_twin) {
  fmt::print("{} samples: {} scored, {} unreadable\n",
             evaluation.scored + evaluation.unreadable.size(), evaluation.scored,
             evaluation.unreadable.size());
  const bool compares = entrants.size() > 1;
  TextRows rows = {{"model", "backend", "threads", "top-1", "top-5", "samples/s",
                    compares ? "changed" : "", compares ? "agreement" : ""}};
  for (size_t i = 0; const Tally& tally : evaluation.tallies) {
    const auto& [model, backend, program] = entrants[i];
    rows.push_back({printable(model),
                    backend + (uses_software_gpu(program) ? " (software GPU)" : ""),
                    std::to_string(program.threads()),
                    fmt::format("{:.2f}%", 100 * per_sample(tally.top1, evaluation)),
                    fmt::format("{:.2f}%", 100 * per_sample(tally.top5, evaluation)),
                    fmt::format("{:.1f}", throughput(tally, evaluation)),
                    i == 0 ? "" : std::to_string(tally.top1_changes),
                    i == 0 ? "" : fmt::format("{:.2f}%", 100 * agreement(tally, evaluation))});
    ++i;
  }
  if (!has_twin) {
    for (std::vector<std::string>& row : rows) row.erase(row.begin());
  }
  print_table(has_twin ? "<<>>>>>>" : "<>>>>>>", rows);
}

Json::Object evaluation_json(const Evaluation& evaluation, std::span<const Entrant> entrants) {
  Json::Array unreadable;
  for (const auto& [name, reason] : evaluation.unreadable) {
    unreadable.emplace_back(Json::Object{{"sample", name}, {"reason", reason}});
  }
  Json::Array results;
  for (size_t i = 0; const Tally& tally : evaluation.tallies) {
    const auto& [model, backend, program] = entrants[i];
    results.emplace_back(Json::Object{{"model", model},
                                      {"backend", backend},
                                      {"threads", program.threads()},
                                      {"isa", program.isa()},
                                      {"software_gpu", uses_software_gpu(program)},
                                      {"top1", per_sample(tally.top1, evaluation)},
                                      {"top5", per_sample(tally.top5, evaluation)},
                                      {"top1_correct", tally.top1},
                                      {"top5_correct", tally.top5},
                                      {"top1_changes", tally.top1_changes},
                                      {"agreement", agreement(tally, evaluation)},
                                      {"samples_per_second", throughput(tally, evaluation)}});
    ++i;
  }
  return {{"samples", evaluation.scored + evaluation.unreadable.size()},
          {"scored", evaluation.scored},
          {"unreadable", unreadable},
          {"results", results}};
}

ExitCode run_eval(const EvalFlags& flags, bool json) {
  const std::vector<Entrant> entrants = compile_entrants(flags);
  const Evaluation evaluation = evaluate(flags, entrants);
  if (json) {
    print_json(evaluation_json(evaluation, entrants));
  } else {
    print_text(evaluation, entrants, !flags.candidate.empty());
  }
  return ExitCode::success;
}

}  // namespace

Command eval_command() {
  const auto flags = std::make_shared<EvalFlags>();
  std::vector<Option> options = {
      {"--backend", "NAME,...",
       "Backends to score: cpu (default), vulkan, reference, or paths of libraries",
       [&backends = flags->backends](const std::string& list) {
         for (const std::string_view name : split(list, ',')) backends.emplace_back(name);
       }},
      number_option("--threads", "N", flags->model.compile.threads,
                    "Threads to use (default: the available processors)", 1, kMaxThreads),
      text_option("--candidate", "TWIN", flags->candidate,
                  "Also score this converted or quantized copy"),
      number_option("--scores", "N", flags->scores, "Which output holds the scores, from 0", 0)};
  flags->labels.add_to(options);
  flags->model.add_to(options);
  flags->model.add_load_to(options);
  options.push_back(text_option("DATA", "", flags->data, "A folder of samples; see below"));
  options.back().count = Option::Count::required;
  flags->inputs.add_conversions_to(options);
  return {"eval", "Measure a classifier's accuracy and throughput", kEvalExamples,
          std::move(options), [flags](bool json) { return run_eval(*flags, json); }};
}

}  // namespace ferrule::cli

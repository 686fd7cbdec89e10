#include <algorithm>
#include <memory>
#include <optional>

#include "bench/measure.h"
#include "command.h"
#include "compiler/partitioner.h"
#include "data/evaluate.h"
#include "data/labels.h"
#include "input_flags.h"
#include "json.h"
#include "label_flags.h"
#include "model_flags.h"
#include "progress_bar.h"
#include "text.h"

namespace ferrule::cli {
namespace {

using processing::Evaluation;
using processing::Tally;

/// Limits the output, since a warning about one sample tends to repeat for all of them.
constexpr size_t kMaxWarnings = 5;

constexpr const char* kEvalExamples = R"(DATA is a folder that holds either:
  a folder of files for each class, named by its label or its number
  samples.npy, with a row for each sample, and labels.npy, with its class

Examples:
  ferrule eval model.tflite photos
  ferrule eval model.tflite photos --labels labels.txt --range=0:1 --fit crop
  ferrule eval model.tflite arrays --real-values --backend cpu,reference)";

struct EvalFlags {
  ModelFlags model;
  InputFlags inputs;
  LabelFlags labels;
  std::string data;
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

Evaluation evaluate(const EvalFlags& flags, std::span<const Program> programs) {
  const Program& program = programs.front();
  if (program.inputs().size() != 1) {
    fail(ErrorCode::invalid_argument, "eval needs a model with one input, and this one has {}",
         program.inputs().size());
  }
  const int output = find_scores(flags, program);
  const TensorSpec& scores = program.outputs()[static_cast<size_t>(output)];
  const size_t classes = processing::class_count(scores.info);
  LabelSource source(flags.labels, program);
  const std::vector<std::string> labels = source.names(scores, classes);
  source.check_used(to_string(scores.info.shape));

  // Warnings wait, so that they do not break into the progress bar.
  std::vector<std::string> warnings;
  size_t warning_count = 0;
  processing::InputOptions reading = flags.inputs.reading;
  reading.metadata = processing::Metadata(program);
  reading.warn = [&](std::string_view message) {
    if (++warning_count <= kMaxWarnings) warnings.emplace_back(message);
  };
  const auto dataset =
      open_dataset(flags.data, program.inputs().front(), {classes, labels}, reading);
  std::optional<ProgressBar> bar(dataset->size());
  Evaluation evaluation =
      processing::evaluate(programs, output, *dataset, [&bar](size_t done) { bar->show(done); });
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

void print_text(const Evaluation& evaluation, std::span<const std::string> backends,
                std::span<const Program> programs) {
  fmt::print("{} samples: {} scored, {} unreadable\n",
             evaluation.scored + evaluation.unreadable.size(), evaluation.scored,
             evaluation.unreadable.size());
  std::vector<std::vector<std::string>> rows = {
      {"backend", "threads", "top-1", "top-5", "samples/s", programs.size() > 1 ? "changed" : ""}};
  for (size_t i = 0; const Tally& tally : evaluation.tallies) {
    rows.push_back({backends[i] + (uses_software_gpu(programs[i]) ? " (software GPU)" : ""),
                    std::to_string(programs[i].threads()),
                    fmt::format("{:.2f}%", 100 * per_sample(tally.top1, evaluation)),
                    fmt::format("{:.2f}%", 100 * per_sample(tally.top5, evaluation)),
                    fmt::format("{:.1f}", throughput(tally, evaluation)),
                    i == 0 ? "" : std::to_string(tally.top1_changes)});
    ++i;
  }
  print_table("<>>>>>", rows);
}

Json::Object evaluation_json(const Evaluation& evaluation, std::span<const std::string> backends,
                             std::span<const Program> programs) {
  Json::Array unreadable;
  for (const auto& [name, reason] : evaluation.unreadable) {
    unreadable.emplace_back(Json::Object{{"sample", name}, {"reason", reason}});
  }
  Json::Array results;
  for (size_t i = 0; const Tally& tally : evaluation.tallies) {
    results.emplace_back(Json::Object{{"backend", backends[i]},
                                      {"threads", programs[i].threads()},
                                      {"isa", programs[i].isa()},
                                      {"software_gpu", uses_software_gpu(programs[i])},
                                      {"top1", per_sample(tally.top1, evaluation)},
                                      {"top5", per_sample(tally.top5, evaluation)},
                                      {"top1_correct", tally.top1},
                                      {"top5_correct", tally.top5},
                                      {"top1_changes", tally.top1_changes},
                                      {"samples_per_second", throughput(tally, evaluation)}});
    ++i;
  }
  return {{"samples", evaluation.scored + evaluation.unreadable.size()},
          {"scored", evaluation.scored},
          {"unreadable", unreadable},
          {"results", results}};
}

ExitCode run_eval(const EvalFlags& flags, bool json) {
  const Model model = Model::load(flags.model.path);
  const CompileOptions& compile = flags.model.compile;
  const std::vector<std::string> backends =
      flags.backends.empty() ? std::vector{compile.backend} : flags.backends;
  std::vector<Program> programs;
  programs.reserve(backends.size());
  for (const std::string& backend : backends) {
    programs.push_back(model.compile(options_for(backend, backends, compile)));
  }
  const Evaluation evaluation = evaluate(flags, programs);
  if (json) {
    print_json(evaluation_json(evaluation, backends, programs));
  } else {
    print_text(evaluation, backends, programs);
  }
  return ExitCode::success;
}

}  // namespace

Command eval_command() {
  const auto flags = std::make_shared<EvalFlags>();
  std::vector<Option> options = {
      {"--backend", "NAME,...", "Backends to score: cpu (default), vulkan, reference",
       [&backends = flags->backends](const std::string& list) {
         for (const std::string_view name : split(list, ',')) backends.emplace_back(name);
       }},
      number_option("--threads", "N", flags->model.compile.threads,
                    "Threads to use (default: the available processors)", 1, kMaxThreads),
      number_option("--scores", "N", flags->scores, "Which output holds the scores, from 0", 0)};
  flags->labels.add_to(options);
  flags->model.add_to(options);
  options.push_back(text_option("DATA", "", flags->data, "A folder of samples; see below"));
  options.back().count = Option::Count::required;
  flags->inputs.add_conversions_to(options);
  return {"eval", "Measure a classifier's accuracy and throughput", kEvalExamples,
          std::move(options), [flags](bool json) { return run_eval(*flags, json); }};
}

}  // namespace ferrule::cli

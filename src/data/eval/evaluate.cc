#include "data/eval/evaluate.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "ferrule/execution.h"

namespace ferrule::processing {
namespace {

/// Runs from reset variables, and returns the seconds that the run took.
double run_afresh(Execution& execution, const Classifier& classifier,
                  std::span<const Tensor> inputs) {
  execution.reset_variables();
  const auto start = std::chrono::steady_clock::now();
  for (size_t i = 0; i < inputs.size(); ++i) execution.set_input(classifier.inputs[i], inputs[i]);
  execution.run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

using SampleInputs = std::map<const Dataset*, std::vector<Tensor>>;

/// Classifiers that share a data set share one reading of the sample.
SampleInputs load_sample(std::span<const Classifier> classifiers, size_t sample) {
  SampleInputs inputs;
  for (const Classifier& classifier : classifiers) {
    const Dataset* dataset = classifier.dataset.get();
    if (!inputs.contains(dataset)) inputs[dataset] = dataset->load(sample);
  }
  return inputs;
}

void score_sample(std::span<const Classifier> classifiers, std::span<Execution> executions,
                  const SampleInputs& inputs, size_t truth, Evaluation& evaluation) {
  const auto is_right = [truth](const RankedClass& ranked) {
    return ranked.index == truth && !std::isnan(ranked.score);
  };
  size_t first_answer = 0;
  for (size_t i = 0; i < executions.size(); ++i) {
    const std::vector<Tensor>& input = inputs.at(classifiers[i].dataset.get());
    // An untimed warm-up, since the first run also allocates memory and starts threads.
    if (evaluation.scored == 0) run_afresh(executions[i], classifiers[i], input);
    Tally& tally = evaluation.tallies[i];
    tally.seconds += run_afresh(executions[i], classifiers[i], input);
    const Tensor& scores = executions[i].peek_output(classifiers[i].output);
    const std::vector<RankedClass> best = top_classes(scores, 5);
    if (best.empty() || best.back().row > 0) {
      fail(ErrorCode::invalid_input, "the model gives {}, not one row of scores",
           to_string(scores.info()));
    }
    if (i == 0) first_answer = best.front().index;
    tally.top1 += is_right(best.front()) ? 1 : 0;
    tally.top5 += std::ranges::any_of(best, is_right) ? 1 : 0;
    tally.top1_changes += best.front().index != first_answer ? 1 : 0;
  }
  ++evaluation.scored;
}

}  // namespace

Evaluation evaluate(std::span<const Classifier> classifiers,
                    const std::function<void(size_t)>& progress) {
  std::vector<Execution> executions;
  for (const Classifier& classifier : classifiers) executions.emplace_back(classifier.program);
  const Dataset& dataset = *classifiers.front().dataset;
  Evaluation evaluation{.tallies = std::vector<Tally>(classifiers.size())};
  for (size_t sample = 0; sample < dataset.size(); progress(++sample)) {
    SampleInputs inputs;
    try {
      inputs = load_sample(classifiers, sample);
    } catch (const Error& error) {
      evaluation.unreadable.push_back({dataset.name(sample), error.what()});
      continue;
    }
    try {
      score_sample(classifiers, executions, inputs, dataset.label(sample), evaluation);
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}: {}", quote(dataset.name(sample)), error.what()),
                  error.op(), error.tensor());
    }
  }
  if (evaluation.scored == 0) {
    fail(ErrorCode::invalid_input, "none of the {} samples can be used. The first: {}",
         dataset.size(), evaluation.unreadable.front().reason);
  }
  return evaluation;
}

}  // namespace ferrule::processing

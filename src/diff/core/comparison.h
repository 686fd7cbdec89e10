// The request behind diff() and the `diff` command.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "diff/core/findings.h"

namespace ferrule::verify {

/// What to compare with the reference, on which inputs, and how strictly.
struct Comparison {
  /// The candidate, unless `runner` or `twin` is set. In every case it fixes the graph and its
  /// shapes.
  Program program;
  Runner runner;
  std::optional<Model> twin;
  /// The inputs of each trial, which is one repetition of the check. Must be deterministic.
  std::function<std::vector<Tensor>(int trial)> inputs;
  int trials = 1;
  /// If set, replaces the derived error bounds.
  std::optional<Tolerance> tolerance;
  /// How many samples the trials take in turn; 0 when the inputs are not a list of samples.
  int samples = 0;
  /// The file of a sample. Without this, samples go by their numbers.
  std::function<std::string(int sample)> sample_file;
};

/// The inputs of one trial, and the comparison with its program resized to them.
struct Trial {
  Comparison comparison;
  std::vector<Tensor> inputs;
};

/// Throws when the inputs do not fit the model.
Trial make_trial(const Comparison& comparison, int trial);

/// The number of trials that checks each of `samples` that many times. Throws if it is too large.
int count_trials(size_t samples, int repeats);

/// Checks the candidate once for each trial, and completes the report.
Findings run_comparison(const Comparison& comparison);

/// The user's tolerance, or nothing when neither value is given. Throws unless both are finite and
/// not negative.
std::optional<Tolerance> make_tolerance(std::optional<double> atol, std::optional<double> rtol);

}  // namespace ferrule::verify

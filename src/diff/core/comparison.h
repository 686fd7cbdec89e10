// The request behind diff() and the `diff` command.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "diff/core/findings.h"

namespace ferrule::verify {

/// Everything that a comparison is made from.
struct Comparison {
  /// The candidate, unless one of the next two is set. It always fixes the graph and its shapes.
  Program program;
  Runner runner;
  std::optional<Model> twin;
  /// Gives the same tensors whenever it is asked for the same trial.
  std::function<std::vector<Tensor>(int trial)> inputs;
  int trials = 1;
  /// Replaces the derived bounds.
  std::optional<Allowance> tolerance;
};

/// Runs the trials, and writes the verdict.
Findings run_comparison(const Comparison& comparison);

/// Throws unless both are finite and not negative. Nothing when neither is given.
std::optional<Allowance> make_tolerance(std::optional<double> atol, std::optional<double> rtol);

}  // namespace ferrule::verify

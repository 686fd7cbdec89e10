#pragma once

#include <span>

#include "diff/core/comparison.h"

namespace ferrule::verify {

/// Checks another runtime, `comparison.runner`, operator by operator, against the reference.
/// `inputs` have the types and shapes of the program's inputs, and have passed
/// find_input_problem(). Sets the report's `runner_error` when the runner gives no usable result.
void check_runner(const Comparison& comparison, std::span<const Tensor> inputs, Findings& findings);

}  // namespace ferrule::verify

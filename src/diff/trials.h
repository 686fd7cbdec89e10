// One trial against each kind of candidate. `inputs` fit the program and have passed their check.
#pragma once

#include <span>

#include "diff/core/findings.h"

namespace ferrule::verify {

/// Checks the production plan of `comparison.program`.
void try_backend(const Comparison& comparison, std::span<const Tensor> inputs, Findings& findings);
/// Sets the report's `runner_error` when the runner gives no usable result.
void try_runner(const Comparison& comparison, std::span<const Tensor> inputs, Findings& findings);
void try_twin(const Comparison& comparison, std::span<const Tensor> inputs, Findings& findings);

}  // namespace ferrule::verify

#pragma once

#include <span>

#include "diff/core/comparison.h"

namespace ferrule::verify {

/// Checks the plan of `comparison.program`, step by step, against the reference.
/// `inputs` have the types and shapes of the program's inputs, and have passed
/// find_input_problem().
void check_backend(const Comparison& comparison, std::span<const Tensor> inputs,
                   Findings& findings);

}  // namespace ferrule::verify

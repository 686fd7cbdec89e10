#pragma once

#include <span>

#include "diff/core/comparison.h"

namespace ferrule::verify {

/// Checks `comparison.twin`, an edited or quantized copy of the model, against the model itself.
/// `inputs` have the types and shapes of the program's inputs, and have passed
/// find_input_problem().
void check_twin(const Comparison& comparison, std::span<const Tensor> inputs, Findings& findings);

}  // namespace ferrule::verify

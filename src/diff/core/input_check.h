#pragma once

#include <optional>
#include <string>

#include "ferrule/tensor.h"

namespace ferrule::verify {

/// Looks for signs of a corrupt input, such as NaNs or swapped bytes. Returns the evidence and the
/// remedy, as text that starts with "has". Nothing for an ordinary input.
std::optional<std::string> find_input_problem(const Tensor& input);

}  // namespace ferrule::verify

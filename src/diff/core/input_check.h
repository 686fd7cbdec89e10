#pragma once

#include <optional>
#include <string>

#include "ferrule/tensor.h"

namespace ferrule::verify {

/// What suggests that `input` is not the data that its owner meant, and the remedy, as a sentence
/// that starts with "has". Nothing for an ordinary input.
std::optional<std::string> find_input_problem(const Tensor& input);

}  // namespace ferrule::verify

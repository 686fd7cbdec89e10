#pragma once

#include "diff/core/comparison.h"

namespace ferrule::verify {

/// Whether the twin holds its numbers in other types, and so is meant to differ.
bool is_lossy(const Module& original, const Module& twin);

/// Whether the model holds any real numbers as integers.
bool has_integer_numbers(const Module& module);

/// Compiles the twin for the reference backend. An input takes the original's shape if the original
/// was resized or the twin leaves the shape free.
Program compile_twin(const Comparison& comparison);

/// `twin`, with its inputs in the order of the original's if the two have the same names.
Model with_inputs_in_order(const Model& twin, const Model& original);

}  // namespace ferrule::verify

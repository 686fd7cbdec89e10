// The --input_layer flags.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "benchmark_model/flags.h"
#include "ferrule/model.h"
#include "ferrule/tensor.h"

namespace ferrule::compat::benchmark_model {

/// By the names that a program for `signature` gives its inputs.
std::map<std::string, Shape> requested_shapes(const Flags& flags, const Model& model,
                                              const std::string& signature);

/// A value for each input of the program that `options` would give.
std::vector<Tensor> make_inputs(const Flags& flags, const Model& model,
                                const CompileOptions& options);

}  // namespace ferrule::compat::benchmark_model

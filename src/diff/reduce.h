#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "diff/core/comparison.h"
#include "diff/per_operator/submodel.h"

namespace ferrule::verify {

/// The file's operators [begin, end), on which the candidate fails by themselves.
struct Reproducer {
  int begin = 0;
  int end = 0;
  TestCase test;
};

/// Compiles a submodel of a model as the comparison's program was compiled.
using CompileSubmodel = std::function<Program(const Model&)>;

/// The smallest submodel round the fault that was seen to fail again; nothing when none does.
std::optional<Reproducer> reduce(const Comparison& comparison, const Fault& fault,
                                 const CompileSubmodel& compile);

/// Writes model.<ext>, input_<i>.npy and expected_<i>.npy, and returns the model's path.
std::filesystem::path save_reproducer(const Reproducer& reproducer,
                                      const std::filesystem::path& folder);

}  // namespace ferrule::verify

// `diff --reduce`: shrinks a failing comparison to a small model file that shows the same fault.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "diff/core/comparison.h"
#include "diff/per_operator/submodel.h"

namespace ferrule::verify {

/// The file's operators [begin, end), as a submodel on which the candidate still fails.
struct Reproducer {
  int begin = 0;
  int end = 0;
  TestCase test;
};

/// Compiles a submodel with the options of the comparison's program.
using CompileSubmodel = std::function<Program(const Model&)>;

/// The smallest submodel around the fault that fails again; nothing when no submodel fails.
std::optional<Reproducer> reduce(const Comparison& comparison, const Fault& fault,
                                 const CompileSubmodel& compile);

/// Writes model.<ext>, input_<i>.npy and expected_<i>.npy, and returns the model's path.
std::filesystem::path save_reproducer(const Reproducer& reproducer,
                                      const std::filesystem::path& folder);

}  // namespace ferrule::verify

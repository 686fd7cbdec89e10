// `diff --reduce`: shrinks a failing comparison to a small model file that shows the same fault.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "diff/core/comparison.h"
#include "diff/per_operator/submodel.h"
#include "tensor/output_folder.h"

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

struct SavedReproducer {
  std::filesystem::path model;
  /// The files that had the same names, and may be the user's.
  std::vector<OutputFolder::Renamed> kept;
};

/// Writes model.<ext>, input_<i>.npy and expected_<i>.npy into the folder `path`, or none of them.
SavedReproducer save_reproducer(const Reproducer& reproducer, const std::filesystem::path& path);

}  // namespace ferrule::verify

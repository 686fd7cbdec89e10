#pragma once

#include <vector>

#include "ferrule/ferrule.h"
#include "ferrule/model.h"

struct ferrule_program {
  explicit ferrule_program(ferrule::Program compiled);

  ferrule::Program program;
  /// These descriptions point into `program`.
  std::vector<ferrule_tensor> inputs;
  std::vector<ferrule_tensor> outputs;
  size_t arena_bytes;
  std::vector<int> fallback_ops;
};

namespace ferrule::c {

/// Points into both arguments. `info` is separate from `spec`, since a run can give another shape.
ferrule_tensor describe(const TensorSpec& spec, const TensorInfo& info, const void* data) noexcept;

}  // namespace ferrule::c

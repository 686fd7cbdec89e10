#pragma once

#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: data, permutation. Axis i of the output is axis permutation[i] of the data.
struct Transpose {
  static std::string_view op_name() noexcept { return "transpose"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

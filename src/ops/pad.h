#pragma once

#include "ops/context.h"

namespace ferrule::ops {

/// Inputs: data, the amounts before and after each axis [rank, 2], and optionally the one value to
/// pad with, which is otherwise a real zero.
struct Pad {
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

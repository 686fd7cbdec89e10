#pragma once

#include "ops/core/context.h"

namespace ferrule::ops {

/// From the bits of bfloat16 values, as uint16, to float32.
struct WidenBfloat16 {
  static std::string_view op_name() noexcept { return "widen_bfloat16"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

#pragma once

#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// Rounds floats to the 2^bits levels that span [min, max], once that range has been moved so that
/// zero is one of them.
struct FakeQuant {
  float min = 0;
  float max = 1;
  int32_t bits = 8;

  static std::string_view op_name() noexcept { return "fake_quant"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops

#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// Of each square matrix in the last two axes, in float64.
struct Determinant {
  static std::string_view op_name() noexcept { return "determinant"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops

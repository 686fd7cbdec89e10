// Operators that pick elements by their stored values.
#pragma once

#include <cstddef>

#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: data, k. Outputs: the k largest values along the last axis, largest first, and their
/// indices. Equal values keep their order, and NaN is below every number.
struct TopK {
  static std::string_view op_name() noexcept { return "top_k"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  size_t scratch_bytes(const Operands& operands) const;
};

/// Outputs: the different values of a vector, in the order of their first appearance, and the index
/// among them of each of its elements. Each NaN differs from all others.
struct Unique {
  static std::string_view op_name() noexcept { return "unique"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  size_t scratch_bytes(const Operands& operands) const;
};

/// The indices [N, rank] of the N elements that are not zero, in row-major order.
struct NonZero {
  static std::string_view op_name() noexcept { return "non_zero"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

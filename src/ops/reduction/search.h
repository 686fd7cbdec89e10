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

/// For each row of a matrix, as int64, how many rows come before it in lexicographic order.
struct RankRows {
  static std::string_view op_name() noexcept { return "rank_rows"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  size_t scratch_bytes(const Operands& operands) const;
};

/// Inputs: values, and a vector of ascending keys, all int64. Gives the position of each value
/// among the keys, or their count for one that is missing.
struct FindKeys {
  static std::string_view op_name() noexcept { return "find_keys"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// The indices [N, rank] of the N elements that are not zero, in row-major order.
struct NonZero {
  static std::string_view op_name() noexcept { return "non_zero"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

// Operators that write values into chosen places of a larger tensor.
#pragma once

#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: indices whose last axis addresses the output's leading axes, a slice for each index, and
/// the output's shape. Adds the slices to zeros, in order and in the arithmetic of their type.
struct ScatterNd {
  static std::string_view op_name() noexcept { return "scatter_nd"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

/// Inputs: indices [N, rank], or [N] or [] into a vector; the output's shape; a value for each
/// index or one for all; and the value elsewhere. Of equal indices the last counts.
struct SparseToDense {
  static std::string_view op_name() noexcept { return "sparse_to_dense"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data, a patch of the same rank, and the index of its first element [rank]. A patch that
/// would stick out is moved inside.
struct UpdateSlice {
  static std::string_view op_name() noexcept { return "update_slice"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Makes each row [..., N] the diagonal of a matrix [..., N, N] of zero bytes.
struct Diagonal {
  static std::string_view op_name() noexcept { return "diagonal"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: matrices [..., M, N], and their new diagonals [..., min(M, N)].
struct SetDiagonal {
  static std::string_view op_name() noexcept { return "set_diagonal"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

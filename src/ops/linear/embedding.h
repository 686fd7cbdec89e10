#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: row numbers [N], table [rows, ...]. A float output dequantizes an 8-bit table, which may
/// have a scale for each row.
struct Embedding {
  static std::string_view op_name() noexcept { return "embedding"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// What the weighted sum of a bag's rows is divided by.
enum class Combiner : uint8_t {
  sum,   ///< Nothing.
  mean,  ///< The sum of the weights.
  norm,  ///< The square root of the sum of their squares.
};

/// Combines rows of a table into bags. Inputs: row numbers [N], their positions [N, R] in a sparse
/// tensor, that tensor's shape [R], weights [N], table [rows, ...]. Each position but for its last
/// index names a bag; an empty bag gives zeros.
struct EmbeddingBags {
  Combiner combiner = Combiner::sum;

  static std::string_view op_name() noexcept { return "embedding_bags"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops

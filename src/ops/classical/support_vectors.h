// What support vector machines need besides matrix products.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// From [N, K] and [M, K] to [N, M], in float32 or float64. Written as a product, the distance
/// between two nearby points would cancel.
struct SquaredDistances {
  static std::string_view op_name() noexcept { return "squared_distances"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
};

/// The probability of each class, [N, C], from [N, C, C] in which element (i, j) is that of class i
/// when the class is i or j. It is the second method of Wu, Lin and Weng (2004), and stops where
/// LIBSVM does.
struct CouplePairs {
  static std::string_view op_name() noexcept { return "couple_pairs"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops

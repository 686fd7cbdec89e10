// Normalisations along the last axis.
#pragma once

#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// Divides each row by its Euclidean length. An 8-bit output holds steps of 1/128 about the middle
/// of its range.
struct L2Normalize {
  /// A shorter float row is divided by this instead.
  float least_length = 1e-6F;

  static std::string_view op_name() noexcept { return "l2_normalize"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

/// x / (bias + alpha * S)^beta, where S sums the squares within `radius` channels on each side of
/// x, its own included.
struct ResponseNormalize {
  int32_t radius = 0;
  float bias = 1;
  float alpha = 1;
  float beta = 0.5F;

  static std::string_view op_name() noexcept { return "response_normalize"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
};

}  // namespace ferrule::ops

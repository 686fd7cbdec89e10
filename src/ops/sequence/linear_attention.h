#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// Attention as a recurrence, in float32. At each time step a head's matrix S decays, and gains the
/// outer product of the key k and the value v; with a rate, of k and rate * (v - k S). Each of the
/// head's R queries q then gives q S.
///
/// Outputs: [B, T, H, R, V], the last S [B, H, K, V], and optionally every S [B, T, H, K, V].
struct LinearAttention {
  static constexpr size_t kQueries = 0;  ///< [B, T, H, R, K]
  static constexpr size_t kKeys = 1;     ///< [B, T, H, K]
  static constexpr size_t kValues = 2;   ///< [B, T, H, V]
  static constexpr size_t kState = 3;    ///< [B, H, K, V]
  static constexpr size_t kDecay = 4;    ///< [B, T, H, K], optional: factors for the rows of S
  static constexpr size_t kRate = 5;     ///< [B, T, H], optional

  static std::string_view op_name() noexcept { return "linear_attention"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops

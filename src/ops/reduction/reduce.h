#pragma once

#include <cstdint>
#include <span>

#include "ops/core/context.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {

enum class ReduceKind : uint8_t { all, any, max, mean, min, prod, sum };

/// Inputs: data, and the int32 axes to reduce, which may be negative or repeat.
struct Reduce {
  ReduceKind kind = ReduceKind::sum;
  bool keep_dims = false;

  std::string_view op_name() const noexcept;
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  /// Takes a quantized sum of `count` values, less their zero points, to the output's steps. A
  /// mean's 1 / count is folded in, which can leave the mantissa as low as 2^29, or lower at the
  /// smallest shift.
  FixedMultiplier multiplier(const Operands& operands, int64_t count) const noexcept;
};

/// Bit i is set when `axes`, which infer() has accepted, name axis i of a tensor of `rank`.
uint32_t reduced_axes(std::span<const int32_t> axes, int rank) noexcept;

/// Inputs: data, one axis. Gives the first position of the largest value.
struct ArgMax {
  /// Looks for the smallest value instead.
  bool smallest = false;

  static std::string_view op_name() noexcept { return "arg_max"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

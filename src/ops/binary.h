#pragma once

#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/context.h"
#include "ops/requantize.h"

namespace ferrule::ops {

enum class BinaryKind : uint8_t { add, div, floor_div, maximum, minimum, mul, prelu, sub };

/// A function of each pair of elements of two inputs that broadcast as in NumPy.
struct Binary {
  BinaryKind kind = BinaryKind::add;
  Activation activation = Activation::none;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

/// Quantized add and sub. Both inputs go to a common, much finer scale, and their sum from there to
/// the output's. The arguments are stored values less their zero points.
struct QuantizedAdd {
  static constexpr int kLeftShift = 20;
  FixedMultiplier left;
  FixedMultiplier right;
  FixedMultiplier output;

  static QuantizedAdd from(const Operands& operands) noexcept;
  int32_t add(int32_t a, int32_t b) const noexcept {
    return output.apply(left.apply(a << kLeftShift) + right.apply(b << kLeftShift));
  }
  int32_t subtract(int32_t a, int32_t b) const noexcept {
    return output.apply(left.apply(a << kLeftShift) - right.apply(b << kLeftShift));
  }
};

/// Takes the product of two inputs, less their zero points, to the output's steps: for quantized
/// mul, and for prelu below zero.
FixedMultiplier product_multiplier(const Operands& operands) noexcept;

}  // namespace ferrule::ops

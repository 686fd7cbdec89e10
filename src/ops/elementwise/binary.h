#pragma once

#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/core/context.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {

enum class BinaryKind : uint8_t {
  add,
  atan2,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  div,
  floor_div,
  floor_mod,  ///< The remainder has the divisor's sign.
  logical_and,
  logical_or,
  maximum,
  minimum,
  mul,
  pow,
  prelu,
  right_shift,  ///< By a count that is clamped to the type's bits.
  squared_difference,
  sub,
  truncated_mod,  ///< The remainder has the dividend's sign.
};

inline constexpr const char* kDivisionByZero =
    "an integer is divided by zero, at this position of the divisor";

/// A function of each pair of elements of two inputs that broadcast as in NumPy.
struct Binary {
  BinaryKind kind = BinaryKind::add;
  Activation activation = Activation::none;
  /// For int16 add and sub. If all three scales are powers of two, and one input has the output's
  /// and the other a finer one, that input is shifted and rounded before the sum.
  bool shifts_powers_of_two = false;
  /// For quantized add, sub and mul, the rule of ONNX: both inputs are dequantized, and the float32
  /// result is quantized with ties to even.
  bool goes_through_float32 = false;

  std::string_view op_name() const noexcept;
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

/// Quantized add and sub. Both inputs go to a common, much finer scale, and their sum from there to
/// the output's. The arguments are stored values less their zero points.
struct QuantizedAdd {
  /// For 8-bit values.
  static constexpr int kLeftShift = 20;
  FixedMultiplier left;
  FixedMultiplier right;
  FixedMultiplier output;
  int left_shift = kLeftShift;

  static QuantizedAdd from(const Operands& operands) noexcept;
  int32_t add(int32_t a, int32_t b) const noexcept {
    return output.apply(left.apply(a << left_shift) + right.apply(b << left_shift));
  }
  int32_t subtract(int32_t a, int32_t b) const noexcept {
    return output.apply(left.apply(a << left_shift) - right.apply(b << left_shift));
  }
};

/// Takes the product of two inputs, less their zero points, to the output's steps: for quantized
/// mul, and for prelu below zero.
FixedMultiplier product_multiplier(const Operands& operands) noexcept;

}  // namespace ferrule::ops

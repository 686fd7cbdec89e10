#pragma once

#include <cstddef>
#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/core/context.h"
#include "ops/quantization/dynamic_range.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {

/// Inputs: rows of K values in any shape, weights [M, K], optional bias [M].
struct FullyConnected {
  /// Whether the output has the input's leading axes, or is [rows, M].
  bool keep_dims = false;
  Activation activation = Activation::none;
  Rounding rounding = Rounding::float64;
  /// Whether the sums of an int16 input have 64 bits, or wrap at 32.
  bool wide_sums = true;
  /// How a float32 input is quantized for integer weights.
  InputRange input_range = InputRange::symmetric;

  static std::string_view op_name() noexcept { return "fully_connected"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
  double accumulator_scale(const Operands& operands, int64_t channel) const noexcept;
  DynamicRange dynamic_range(const Operands& operands) const noexcept;
};

/// Inputs: [..., R, K] and [..., K, M], whose leading axes broadcast. An int32 output takes the
/// plain sums of int8 inputs.
struct BatchMatMul {
  bool transpose_left = false;
  bool transpose_right = false;
  Rounding rounding = Rounding::twice;
  bool wide_sums = true;
  InputRange input_range = InputRange::symmetric;

  static std::string_view op_name() noexcept { return "batch_matmul"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
  double accumulator_scale(const Operands& operands, int64_t channel) const noexcept;
  DynamicRange dynamic_range(const Operands& operands) const noexcept;
};

}  // namespace ferrule::ops

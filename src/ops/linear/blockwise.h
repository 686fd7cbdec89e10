// Layers whose int8 weights [M, K] have a scale for each block of values along a row. The scales,
// float16 or float32, are an input of M * K / block values.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: float32 rows of K values, weights, scales, optional bias [M]. As in any dynamic-range
/// layer each row is quantized first, here always over its asymmetric range.
struct BlockwiseFullyConnected {
  int64_t block = 0;
  bool keep_dims = false;
  Activation activation = Activation::none;

  static std::string_view op_name() noexcept { return "blockwise_fully_connected"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

/// Inputs: row numbers [N], weights, scales. Gives those rows as floats.
struct BlockwiseEmbedding {
  int64_t block = 0;

  static std::string_view op_name() noexcept { return "blockwise_embedding"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

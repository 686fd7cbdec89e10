// The parts of ONNX's quantization that Convert cannot express. Their integers carry no scales.
#pragma once

#include "ferrule/tensor_info.h"
#include "ops/core/context.h"

namespace ferrule::ops {

/// Turns 8-bit weights into float32.
struct ExpandWeights {
  Quantization quantization;
  /// Whether the result is read by a layer that a later pass may switch to the integer weights.
  /// Constant folding then leaves this node to that pass, so that the floats need never exist.
  bool is_deferred = false;

  static std::string_view op_name() noexcept { return "expand_weights"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

/// Quantizes float32 values by InputRange::whole_tensor. Outputs: the uint8 values, their float32
/// scale and their uint8 zero point.
struct DynamicQuantize {
  static std::string_view op_name() noexcept { return "dynamic_quantize"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

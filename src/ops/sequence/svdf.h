#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/core/context.h"
#include "ops/quantization/dynamic_range.h"
#include "ops/sequence/nonlinearity.h"

namespace ferrule::ops {

/// One time step of a convolution over time whose filter is factored: each of F filters remembers
/// its last T responses to the input, and each output weighs the memories of `rank` filters.
///
/// Inputs: values [batch, C], feature weights [F, C], time weights [F, T], optional bias
/// [F / rank], state [batch, F * T]. Outputs: the result [batch, F / rank], and the new state.
///
/// Values are float32, with weights in float32 or 8 bits. Or they and the feature weights are int8,
/// the time weights and the state int16, and the bias int32; then there is no activation.
struct Svdf {
  static constexpr size_t kState = 4;

  int32_t rank = 1;
  Nonlinearity activation = Nonlinearity::none;
  InputRange input_range = InputRange::symmetric;

  static std::string_view op_name() noexcept { return "svdf"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops

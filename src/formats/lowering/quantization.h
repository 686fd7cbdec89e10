// Quantization as ONNX has it: integers that carry no scales, between operators that are defined on
// real numbers. passes/fuse_quantized.cc turns what is lowered here into integer layers.
#pragma once

#include <cstdint>
#include <functional>

#include "formats/lowering/term.h"

namespace ferrule::lowering {

/// real = (stored - zero_point) * scale. The scale and the zero point each have one value; or one
/// for each index of `axis`; or, with a `block` size, the data's shape with one for each block
/// along that axis.
struct QuantizationParameters {
  Term scale;
  /// Null for 0.
  Term zero_point;
  int64_t axis = 1;
  int64_t block = 0;
};

/// Ties go to even, and the result saturates.
Term quantize(Term x, const QuantizationParameters& parameters, DType dtype);
/// The result has the type of the scale.
Term dequantize(Term x, const QuantizationParameters& parameters);
/// The 8-bit `x` minus `zero_point`, as int16. `zero_point` broadcasts, or is null.
Term subtract_zero_point(Term x, Term zero_point);

/// Constant 8-bit weights as int8 that carries its scales, for an op that quantizes its input as it
/// runs. Throws `unsupported` if the parameters are computed.
Term as_scaled_int8(Term weights, const QuantizationParameters& parameters);

/// How a layer rearranges its weights, and where their output channels are before and after.
struct Arrangement {
  std::function<Term(Term)> apply;
  int channels_before = 0;
  int channels_after = 0;
};

/// Rearranges the weights of a layer that reads `input`. If both are dequantized from integers, the
/// integer weights are rearranged before they are dequantized, so that a pass can later make an
/// integer layer of it.
Term arrange_weights(Term input, Term weights, const Arrangement& arrangement);

}  // namespace ferrule::lowering

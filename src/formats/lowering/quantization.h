// Quantization as ONNX has it: integers that carry no scales, between operators that are defined on
// real numbers. passes/fuse_quantized.cc turns what is lowered here into integer layers.
#pragma once

#include <cstdint>
#include <functional>

#include "formats/lowering/term.h"

namespace ferrule::lowering {

/// real = (stored - zero_point) * scale. The two have one value; or one for each index of `axis`;
/// or, with a `block` size, the data's shape with one for each block along that axis.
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
/// 8-bit values less a `zero_point` that broadcasts or is null, as int16.
Term subtract_zero_point(Term x, Term zero_point);

/// How a layer rearranges its weights, and where their output channels are before and after.
struct Arrangement {
  std::function<Term(Term)> apply;
  int channels_before = 0;
  int channels_after = 0;
};

/// The weights of a layer that reads `input`. Where both come from integers, it is those that are
/// rearranged, so that the layer can come to use them.
Term arrange_weights(Term input, Term weights, const Arrangement& arrangement);

}  // namespace ferrule::lowering

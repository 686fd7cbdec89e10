// The weights and biases of quantized layers, in the forms that the families take. Plans share
// them.
#pragma once

#include <span>

#include "passes/rewriter.h"

namespace ferrule::passes {

/// The 8-bit constant `id` with its scales, in the 8-bit type of the layer's input.
TensorId integer_weights(Rewriter& rewriter, TensorId id, Quantization steps, DType dtype);
/// The float bias of `layer`, in steps of its integer sums. `expansion` gives its weights. None
/// unless it is a constant, and one that leaves the sums room.
TensorId integer_bias(Rewriter& rewriter, const Node& layer, const Node& expansion,
                      float input_scale);
/// int16 weights as int8, shifted if they need it. None unless they are constants that close
/// together.
TensorId narrowed_weights(Rewriter& rewriter, TensorId id, std::span<const float> scales);
/// The result of an ExpandWeights node on a constant.
TensorId float_weights(Rewriter& rewriter, const Node& expansion);

}  // namespace ferrule::passes

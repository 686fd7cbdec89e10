// Converts the weights and biases of quantized layers to the forms that Ferrule's ops take. The
// results are derived constants, which plans share.
#pragma once

#include <span>

#include "passes/rewriter.h"

namespace ferrule::passes {

/// The 8-bit constant `id` with `quantization` attached, converted to `dtype`, the 8-bit type of
/// the layer's input.
TensorId integer_weights(Rewriter& rewriter, TensorId id, Quantization quantization, DType dtype);
/// The float bias of `layer`, quantized to the scale of its int32 sums. `expansion` is the
/// ExpandWeights node of its weights. TensorId::none if the bias is not a constant, is so large
/// that the sums could overflow, or would move the results by being rounded.
TensorId integer_bias(Rewriter& rewriter, const Node& layer, const Node& expansion,
                      float input_scale, float output_scale);
/// The int16 weights `id` as int8, with zero points where they need them. TensorId::none unless
/// they are constants whose range for each scale, zero included, fits in 8 bits, and `scales` are
/// positive and finite. Several scales lie along axis 0.
TensorId narrowed_weights(Rewriter& rewriter, TensorId id, std::span<const float> scales);
}  // namespace ferrule::passes

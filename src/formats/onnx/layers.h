// What the files that lower the layers of ONNX networks have in common.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "formats/lowering/windows.h"
#include "formats/onnx/source.h"

namespace ferrule::onnx {

/// Reads `auto_pad`, `pads`, `strides` and `dilations`.
lowering::WindowOptions read_window(Source& node);
/// A convolution with the node's attributes.
Term convolve_as(Source& node, Term x, Term filter, Term bias);
/// Reads the attributes of a pool's window.
lowering::Pooling pooling_of(Source& node, ops::PoolNdKind kind);
/// alpha * a * b + beta * c, with the node's `alpha`, `transA` and `transB`. `c` may be null.
Term general_product(Source& node, Term a, Term b, Term c, float beta);
/// A softmax or one of its kin. Before opset 13 the axes from `axis` on count as one.
Term along_axis(Term (*function)(Term, int64_t), Term x, int64_t axis, int64_t opset);

/// Attention over queries, keys and values that lie side by side in `packed`, with the attributes
/// of ONNX Runtime's Attention. `mask`, `bias` and `past` may be null. Returns the result, and the
/// cache.
Terms attend_packed(Source& node, Term packed, Term mask, Term bias, Term past);
/// EmbedLayerNormalization, whose inputs 2 to 6 `read` gives as floats.
Terms embed_and_normalize(Source& node, Term positions,
                          const std::function<Term(size_t input)>& read);
/// `x` quantized as DynamicQuantizeLinear does it, times the 8-bit `weights`, in float32. The zero
/// point and the bias may be null.
Term dynamic_product(Term x, Term weights, Term zero_point, Term scale, Term bias);

/// Gives an activation's parameter of that name, such as "alpha", or else `otherwise`.
using ReadParameter = std::function<float(std::string_view name, float otherwise)>;
/// Applies the activation that the operator called `type` computes. Throws `unsupported` for one
/// that ONNX Runtime never fuses into a layer.
Term apply_activation(std::string_view type, Term x, const ReadParameter& parameter);

/// More tables of operators, beside those in onnx/source.h. onnx/operators.cc indexes them all.
std::span<const LoweringRule> attention_operators();
std::span<const LoweringRule> fused_operators();
std::span<const LoweringRule> language_operators();
std::span<const LoweringRule> quantized_operators();
std::span<const LoweringRule> recurrent_operators();
std::span<const LoweringRule> sampling_operators();
std::span<const LoweringRule> signal_operators();
std::span<const LoweringRule> window_operators();

}  // namespace ferrule::onnx

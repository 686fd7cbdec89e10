// What the files that lower the layers of ONNX networks have in common.
#pragma once

#include <span>

#include "formats/lowering/windows.h"
#include "formats/onnx/source.h"

namespace ferrule::onnx {

/// Reads `auto_pad`, `pads`, `strides` and `dilations`.
lowering::Sliding sliding_of(Source& node);
/// A convolution with the node's attributes.
Term convolve_as(Source& node, Term x, Term filter, Term bias);
/// Reads the attributes of a pool's window.
lowering::Pooling pooling_of(Source& node, ops::PoolNdKind kind);
/// alpha * a * b + beta * c, with the node's `alpha`, `transA` and `transB`. `c` may be null.
Term general_product(Source& node, Term a, Term b, Term c, float beta);

/// onnx/operators.cc lists the tables.
std::span<const Translation> attention_operators();
std::span<const Translation> fused_operators();
std::span<const Translation> quantized_operators();
std::span<const Translation> recurrent_operators();
std::span<const Translation> sampling_operators();
std::span<const Translation> signal_operators();
std::span<const Translation> window_operators();

}  // namespace ferrule::onnx

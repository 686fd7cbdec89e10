// Pairs the tensors of a model with those of its twin, an edited or quantized copy.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "diff/per_operator/operator_view.h"

namespace ferrule::verify {

/// By TensorId of `twin`, the tensor of `original` that stands for the same values, or none.
///
/// Inputs and outputs pair up by position. Inner tensors pair up by name and by their place in the
/// graph, since converters rename some and reorder others. The result of a QUANTIZE or DEQUANTIZE
/// that only the twin has stands for the same tensor as its input. Constants are not matched.
///
/// The two must have no port_mismatch().
std::vector<TensorId> match_tensors(const OperatorView& original, const OperatorView& twin);

/// How the twin's inputs or outputs differ from the original's in number or in shape, if they do.
std::optional<std::string> port_mismatch(const Graph& original, const Graph& twin);

/// The scales of integer tensors that carry none themselves. ONNX gives them to the operators on
/// either side instead.
std::map<TensorId, Quantization> find_implied_scales(const Graph& graph);

/// By tensor, the activation that is its only reader and that the twin lacks. A quantizer drops
/// such activations, and leaves the clamping to the range of the integers.
std::map<TensorId, int> find_dropped_activations(const OperatorView& original,
                                                 std::span<const TensorId> matches);

/// Whether the operator is a QUANTIZE or a DEQUANTIZE.
bool changes_only_the_type(const OperatorView& view, int op);

}  // namespace ferrule::verify

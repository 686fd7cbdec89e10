#pragma once

#include <vector>

#include "graph/graph.h"

namespace ferrule::verify {

/// By TensorId of `twin`, the tensor of `original` that stands for the same values, or none.
///
/// Inputs and outputs pair up by position. Inner tensors pair up by name and by their place in the
/// graph, since converters rename some and reorder others. The result of a QUANTIZE or DEQUANTIZE
/// that only the twin has stands for the same tensor as its input. Constants are not matched.
///
/// Throws when the inputs or the outputs of the two differ in number or in shape.
std::vector<TensorId> match_tensors(const Graph& original, const Graph& twin);

}  // namespace ferrule::verify

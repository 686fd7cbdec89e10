#pragma once

#include "formats/tflite/reader.h"
#include "graph/graph.h"

namespace ferrule::tflite {

/// Makes a translated node whose weights are quantized block-wise one of the family that takes
/// their scales too. Throws `unsupported` at any other use of such a tensor.
void apply_block_scales(const fb::Graph& stored, const Graph& graph, Node& node);

}  // namespace ferrule::tflite

#pragma once

#include "formats/tflite/reader.h"
#include "graph/graph.h"

namespace ferrule::tflite {

/// If the weights of `node` are quantized block-wise, replaces its op with the block-wise one,
/// which takes the scales as an extra input. Throws `unsupported` at any other use of such a
/// tensor.
void apply_block_scales(const fb::Graph& stored, const Graph& graph, Node& node);

}  // namespace ferrule::tflite

#pragma once

#include <cstddef>
#include <vector>

#include "formats/selection.h"
#include "graph/graph.h"

namespace ferrule::tflite {

/// A .tflite file with the selected part of a graph of `module`, which came from such a file.
/// `shaped` is that graph with the shapes to write.
std::vector<std::byte> export_selection(const Module& module, size_t graph, const Graph& shaped,
                                        const Selection& selection);

}  // namespace ferrule::tflite

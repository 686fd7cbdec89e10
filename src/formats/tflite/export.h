#pragma once

#include <cstddef>
#include <vector>

#include "formats/selection.h"
#include "graph/graph.h"

namespace ferrule::tflite {

/// A .tflite file with the selected part of a graph of `module`, which came from such a file.
std::vector<std::byte> export_selection(const Module& module, size_t graph,
                                        const Selection& selection);

}  // namespace ferrule::tflite

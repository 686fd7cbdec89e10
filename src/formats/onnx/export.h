#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "formats/selection.h"
#include "graph/graph.h"

namespace ferrule::onnx {

/// An ONNX file with the selected part of the main graph of `module`, which came from such a file.
/// `shaped` is that graph with the shapes to write. The new file has no external data.
std::vector<std::byte> export_selection(const Module& module, const Graph& shaped,
                                        const Selection& selection);

/// The model's file with its external data inside it; nothing if it has none.
std::optional<std::vector<std::byte>> inline_external_data(const Module& module);

}  // namespace ferrule::onnx

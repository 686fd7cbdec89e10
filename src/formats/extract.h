#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/selection.h"
#include "graph/graph.h"

namespace ferrule {

/// A model file that holds part of another.
struct Submodel {
  std::vector<std::byte> bytes;
  /// Without the dot: "tflite" or "onnx".
  std::string extension;
  /// The tensors of the original graph that its inputs and outputs stand for, in its order.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

/// Operators [begin, end) of a graph of a validated module, as a file in the module's own format.
///
/// Their options and their tensors' names are as in the original, and shapes are those that the
/// graph has now. The subgraphs that they call come along. So do the earlier operators that only
/// compute constants for them, so that weights stay weights, and those that assign the variables
/// which they read, so that a first run of the cut repeats a first run of the model. The outputs
/// are the results that a later operator reads, that the graph returns, or that are in `extra`; if
/// there are none, those of the last operator.
///
/// Throws `unsupported` where expect_extractable() does.
Submodel extract_operators(const Module& module, size_t graph, int begin, int end,
                           std::span<const TensorId> extra = {});

/// Likewise for a selection from `shaped`, which is the module's graph with other ports or shapes.
Submodel extract_selection(const Module& module, size_t graph, const Graph& shaped,
                           Selection selection);

/// The whole model as one file, if it keeps weights in others.
std::optional<std::vector<std::byte>> gather_files(const Module& module);

/// Whether operators can be cut out of that graph of the module.
bool can_extract(const Module& module, size_t graph) noexcept;
/// Throws `unsupported` unless the module came from a file in a format that Ferrule writes.
void expect_extractable(const Module& module);

}  // namespace ferrule

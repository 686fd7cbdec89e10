// Extracting some of a model's operators as a model file of their own (a submodel).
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
  /// The tensors of the original graph that the submodel's inputs and outputs stand for, in the
  /// submodel's order.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

/// Operators [begin, end) of a graph of a validated module, as a file in the module's own format.
///
/// Their options and their tensors' names are as in the original, and shapes are those that the
/// graph has now. The submodel also gets the subgraphs that they call, the earlier operators that
/// only compute constants for them, so that weights stay constants, and the operators that assign
/// the variables which they read, so that a first run of the submodel repeats a first run of the
/// model. The outputs are the results that a later operator reads, that the graph returns, or that
/// are in `extra`; if there are none, those of the last operator.
///
/// Throws `unsupported` where expect_extractable() does.
Submodel extract_operators(const Module& module, size_t graph, int begin, int end,
                           std::span<const TensorId> extra = {});

/// As extract_operators(), for a selection from `shaped`, which is the module's graph with other
/// inputs, outputs or shapes.
Submodel extract_selection(const Module& module, size_t graph, const Graph& shaped,
                           Selection selection);

/// The whole model as one file, if it keeps weights in other files; otherwise nothing.
std::optional<std::vector<std::byte>> as_single_file(const Module& module);

/// Whether operators can be extracted from that graph of the module.
bool can_extract(const Module& module, size_t graph) noexcept;
/// Throws `unsupported` unless the module came from a file in a format that Ferrule writes.
void expect_extractable(const Module& module);

}  // namespace ferrule

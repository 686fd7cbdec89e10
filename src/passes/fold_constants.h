#pragma once

#include <cstdint>
#include <span>

#include "graph/graph.h"
#include "passes/derived_constants.h"

namespace ferrule {

enum class FoldLevel : uint8_t {
  all,
  /// Only what kernels need before they run: weights that are dequantized, densified, or rearranged
  /// by an importer into the layout that their op takes.
  stored_weights,
};

struct FoldOptions {
  FoldLevel level = FoldLevel::all;
  /// Tensors that must not become or stay constants, since the caller overrides them. Sorted.
  std::span<const TensorId> variables;
  /// False for a graph whose shapes may yet change, so that what follows from them is not known.
  bool has_final_shapes = true;
  /// A cache that folding reads and extends. May be null.
  DerivedConstants* derived = nullptr;
  /// The memory limit for the folded results; 0 for no limit.
  size_t max_bytes = 0;
};

/// Replaces the nodes whose results are known before the run by constants.
void fold_constants(Graph& graph, const FoldOptions& options = {});

/// Output `output` of a node whose inputs are all constants.
ConstantValue fold_node(const Graph& graph, const Node& node, size_t output,
                        DerivedConstants& derived);

}  // namespace ferrule

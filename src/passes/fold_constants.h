#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "graph/graph.h"

namespace ferrule {

enum class FoldLevel : uint8_t {
  all,
  /// Only what kernels need before they run: weights that are dequantized, densified, or rearranged
  /// by an importer into the layout that their op takes.
  stored_weights,
};

/// The folded results that do not depend on any tensor's shape. Graphs that differ only in their
/// shapes share these results, and so also the packed forms that a backend has made of them.
using FoldedWeights = std::map<TensorId, std::shared_ptr<const Tensor>>;

struct FoldOptions {
  FoldLevel level = FoldLevel::all;
  /// Tensors that must not become or stay constants, since the caller overrides them. Sorted.
  std::span<const TensorId> variables;
  /// A cache that folding reads and extends. May be null.
  FoldedWeights* weights = nullptr;
  /// The memory limit for the folded results; 0 for no limit.
  size_t max_bytes = 0;
};

/// Replaces the nodes whose results are known before the run by constants.
void fold_constants(Graph& graph, const FoldOptions& options = {});

}  // namespace ferrule

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "graph/graph.h"

namespace ferrule {

enum class FoldLevel : uint8_t {
  all,
  /// Only what kernels need before they run: weights expanded, and in the families' layouts.
  stored_weights,
};

/// The folded results that no shape has a part in. Graphs that differ only in their shapes share
/// them, and with them the packed forms that a backend has made.
using FoldedWeights = std::map<TensorId, std::shared_ptr<const Tensor>>;

struct FoldOptions {
  FoldLevel level = FoldLevel::all;
  /// Tensors not to treat as known. Sorted.
  std::span<const TensorId> variables;
  /// Read and added to, unless null.
  FoldedWeights* weights = nullptr;
  /// The most that the results may take; 0 for no limit.
  size_t max_bytes = 0;
};

/// Replaces the nodes whose results are known before the run by constants.
void fold_constants(Graph& graph, const FoldOptions& options = {});

}  // namespace ferrule

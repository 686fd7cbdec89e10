#pragma once

#include <cstdint>
#include <span>

#include "graph/graph.h"

namespace ferrule {

enum class FoldScope : uint8_t {
  all,
  /// Only the expansion of weights stored in a compact type, which kernels need before they run.
  stored_weights,
};

/// Replaces the nodes whose results are known before the run by constants. The tensors in
/// `variables`, which is sorted, are not treated as known.
void fold_constants(Graph& graph, FoldScope scope, std::span<const TensorId> variables = {});

}  // namespace ferrule

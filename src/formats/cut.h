#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace ferrule {

/// A model file that holds part of another.
struct Cut {
  std::vector<std::byte> bytes;
  /// Without the dot: "tflite".
  std::string extension;
  /// The tensors of the original graph that its inputs and outputs stand for, in its order.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

/// Operators [begin, end) of a graph of a validated module, as a file in the module's own format.
///
/// Their options and their tensors' names are as in the original, and shapes are those that the
/// graph has now. Earlier operators that only compute constants for them come along, so that
/// weights stay weights. The outputs are the results that a later operator reads, that the graph
/// returns, or that are in `extra`; if there are none, those of the last operator.
///
/// Throws `unsupported` for a module that did not come from a file.
Cut cut_operators(const Module& module, size_t graph, int begin, int end,
                  std::span<const TensorId> extra = {});

}  // namespace ferrule

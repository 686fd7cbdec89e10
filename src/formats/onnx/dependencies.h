#pragma once

#include <cstddef>
#include <map>
#include <string_view>
#include <vector>

#include "formats/onnx/messages.h"

namespace ferrule::onnx {

/// Works out which tensors a node reads, since its subgraphs may use any tensor of the graphs
/// around them.
class Dependencies {
 public:
  /// The names that the subgraphs of `node` take from the enclosing graphs, each once.
  std::vector<std::string_view> captured_by(const NodeMessage& node, size_t depth = 0);

  /// Sorts the nodes topologically, keeping the file's order where it can. The format demands such
  /// an order, but some tools that edit models do not keep it.
  void sort(std::vector<NodeMessage>& nodes);

 private:
  const std::vector<std::string_view>& free_names(std::string_view graph, size_t depth);

  /// By the address of a graph, so that nested ones are not searched again at each level.
  std::map<const char*, std::vector<std::string_view>> free_names_;
};

}  // namespace ferrule::onnx

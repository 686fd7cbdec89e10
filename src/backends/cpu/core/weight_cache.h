#pragma once

#include <compare>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "backends/cpu/core/weight_memory.h"
#include "base/file.h"
#include "graph/graph.h"

namespace ferrule::cpu {

/// Lets the plans of one program share packed weights. An entry lives as long as a plan uses it.
class WeightCache {
 public:
  WeightCache(std::shared_ptr<const FileBytes> file, size_t max_bytes)
      : file_(std::move(file)), memory_(max_bytes) {}

  /// The weights of `node`, whose inputs from 1 on are constants, in the layout that `format`
  /// names. Calls `pack(memory)` when they are not there yet.
  template <typename Packed, typename Pack>
  std::shared_ptr<const Packed> get(const Graph& graph, const Node& node, std::string format,
                                    const Pack& pack) {
    // A tensor that a pass made has a different id in each plan, so the key uses the id of the
    // tensor that it replaced.
    const TensorId made_for = graph.tensor(node.outputs[0]).original;
    const TensorId output = made_for == TensorId::none ? node.outputs[0] : made_for;
    std::vector<const Tensor*> constants;
    for (const TensorId id : std::span(node.inputs).subspan(1)) {
      if (id != TensorId::none) constants.push_back(graph.tensor(id).constant.get());
    }
    std::weak_ptr<const void>& entry =
        entries_[{output, graph.tensor(output).source_id, constants, std::move(format)}];
    if (const auto found = entry.lock()) return std::static_pointer_cast<const Packed>(found);
    auto packed = std::make_shared<const Packed>(pack(memory_));
    entry = packed;
    for (const Tensor* constant : constants) {
      if (file_) file_->evict(constant->bytes());
    }
    return packed;
  }

 private:
  /// A plan that holds an entry also holds its constants, so their addresses identify them.
  struct Key {
    TensorId output;
    /// Tells apart the nodes that are planned alone, each in a graph of its own.
    int source_id;
    std::vector<const Tensor*> constants;
    std::string format;

    friend auto operator<=>(const Key&, const Key&) = default;
  };

  std::shared_ptr<const FileBytes> file_;
  WeightMemory memory_;
  std::map<Key, std::weak_ptr<const void>> entries_;
};

}  // namespace ferrule::cpu

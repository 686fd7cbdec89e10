#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>

#include "backends/cpu/core/weight_memory.h"
#include "graph/graph.h"

namespace ferrule::cpu {

/// Lets plans share packed weights. An entry lives as long as a plan uses it.
class WeightCache {
 public:
  explicit WeightCache(size_t max_bytes) : memory_(max_bytes) {}

  /// The weights of `node`, whose inputs from 1 on are constants, in the layout that `format`
  /// names. Calls `pack(memory)` when they are not there yet.
  template <typename Packed, typename Pack>
  std::shared_ptr<const Packed> get(const Graph& graph, const Node& node, std::string format,
                                    const Pack& pack) {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<const void>& entry = find(graph, node, std::move(format));
    if (const auto found = entry.lock()) return std::static_pointer_cast<const Packed>(found);
    auto packed = std::make_shared<const Packed>(pack(memory_));
    entry = packed;
    for (const TensorId id : std::span(node.inputs).subspan(1)) {
      if (id != TensorId::none) graph.tensor(id).constant.unpin();
    }
    return packed;
  }

 private:
  std::weak_ptr<const void>& find(const Graph& graph, const Node& node, std::string key);

  std::mutex mutex_;
  WeightMemory memory_;
  /// A plan that holds an entry also holds its constants, which keeps their keys valid.
  std::map<std::string, std::weak_ptr<const void>> entries_;
  size_t entries_after_sweep_ = 0;
};

}  // namespace ferrule::cpu

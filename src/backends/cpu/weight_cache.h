#pragma once

#include <compare>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "backends/cpu/weight_memory.h"
#include "base/file.h"
#include "graph/graph.h"

namespace ferrule::cpu {

/// Lets the plans of one program share packed weights. An entry lives as long as a plan uses it.
class WeightCache {
 public:
  explicit WeightCache(std::shared_ptr<const FileBytes> file) : file_(std::move(file)) {}

  /// The weights of `node`, whose inputs from 1 on are constants, in the layout that `format`
  /// names. Calls `pack(memory)` when they are not there yet.
  template <typename Packed, typename Pack>
  std::shared_ptr<const Packed> get(const Graph& graph, const Node& node, std::string format,
                                    const Pack& pack) {
    const auto constant = [&](size_t i) {
      const bool present = i < node.inputs.size() && node.inputs[i] != TensorId::none;
      return present ? graph.tensor(node.inputs[i]).constant.get() : nullptr;
    };
    std::weak_ptr<const void>& entry =
        entries_[{node.outputs[0], graph.tensor(node.outputs[0]).source_id, constant(1),
                  constant(2), std::move(format)}];
    if (const auto found = entry.lock()) return std::static_pointer_cast<const Packed>(found);
    auto packed = std::make_shared<const Packed>(pack(memory_));
    entry = packed;
    if (file_) file_->evict(constant(1)->bytes());
    return packed;
  }

 private:
  /// A plan that holds an entry also holds its constants, so their addresses identify them.
  struct Key {
    TensorId output;
    /// Tells apart the nodes that are planned alone, each in a graph of its own.
    int source_id;
    const Tensor* weights;
    const Tensor* bias;
    std::string format;

    friend auto operator<=>(const Key&, const Key&) = default;
  };

  std::shared_ptr<const FileBytes> file_;
  WeightMemory memory_;
  std::map<Key, std::weak_ptr<const void>> entries_;
};

}  // namespace ferrule::cpu

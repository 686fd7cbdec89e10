#include "backends/cpu/core/weight_cache.h"

namespace ferrule::cpu {

std::weak_ptr<const void>& WeightCache::find(const Graph& graph, const Node& node,
                                             std::string key) {
  if (entries_.size() > 2 * entries_after_sweep_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    entries_after_sweep_ = entries_.size();
  }
  key += to_string(node.op);
  for (const TensorId id : std::span(node.inputs).subspan(1)) {
    (id == TensorId::none ? ConstantValue() : graph.tensor(id).constant).append_key(key);
  }
  // Packed scales depend on the quantization of the input and the output, but not on their shapes.
  for (const TensorId id : {node.inputs[0], node.outputs[0]}) {
    if (id == TensorId::none) continue;
    append_key(key, {graph.info(id).dtype, {}, graph.info(id).quantization});
  }
  return entries_[std::move(key)];
}

}  // namespace ferrule::cpu

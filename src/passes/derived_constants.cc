#include "passes/derived_constants.h"

#include <utility>

namespace ferrule {

ConstantValue DerivedConstants::derive(std::string method, TensorInfo info,
                                       std::vector<ConstantValue> sources,
                                       ConstantValue::Compute compute) {
  append_key(method, info);
  for (const ConstantValue& source : sources) source.append_key(method);
  if (const auto found = entries_.find(method); found != entries_.end()) return found->second.value;
  ConstantValue value = ConstantValue::computed(std::move(info), sources, std::move(compute));
  entries_[std::move(method)] = {value, std::move(sources)};
  return value;
}

void DerivedConstants::prune() {
  std::erase_if(entries_, [](const auto& entry) { return entry.second.value.is_last_handle(); });
}

}  // namespace ferrule

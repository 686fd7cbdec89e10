#include "backends/vulkan/steps/step_maker.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/run_node.h"
#include "ops/core/numeric_types.h"

namespace ferrule::vulkan {

bool Candidate::has_constants_from(size_t first) const noexcept {
  return std::ranges::none_of(std::span(node.inputs).subspan(std::min(first, node.inputs.size())),
                              [&](TensorId id) { return is_computed(graph, id); });
}

bool Candidate::is_float_or_8_bit(size_t count) const noexcept {
  const DType dtype = output().dtype;
  for (size_t i = 0; i < count; ++i) {
    if (input(i).dtype != dtype) return false;
  }
  return dtype == DType::float32 || ops::is_8_bit(dtype);
}

Refusal Candidate::refuse_types() const {
  return fmt::format("no shader takes it from {} to {}", to_string(input(0).dtype),
                     to_string(output().dtype));
}

ConstantValue constant_input(const Graph& graph, const Node& node, size_t i) {
  if (i >= node.inputs.size() || node.inputs[i] == TensorId::none) return nullptr;
  return graph.tensor(node.inputs[i]).constant;
}

std::vector<int64_t> constant_integers(const Graph& graph, const Node& node, size_t i) {
  const Tensor& value = *graph.tensor(node.inputs[i]).constant;
  if (value.dtype() == DType::int64) {
    return {value.values<int64_t>().begin(), value.values<int64_t>().end()};
  }
  return {value.values<int32_t>().begin(), value.values<int32_t>().end()};
}

}  // namespace ferrule::vulkan

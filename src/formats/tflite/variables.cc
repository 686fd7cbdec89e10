#include "formats/tflite/variables.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/fail.h"
#include "ops/control/variable.h"

namespace ferrule::tflite {
namespace {

TensorId add_tensor(Graph& graph, TensorDef tensor) {
  graph.tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(graph.tensors.size() - 1);
}

std::shared_ptr<const Tensor> initial_value(const TensorInfo& info, size_t& total_bytes) {
  // Real states are thousands of times smaller, and this is allocated as the model loads.
  constexpr size_t kMaxBytes = size_t{64} << 20;
  total_bytes += info.byte_size();
  if (total_bytes > kMaxBytes) {
    fail(ErrorCode::invalid_model, "with its {}, the model's state is over the limit of {} MiB",
         to_string(info), kMaxBytes >> 20);
  }
  auto value = std::make_shared<Tensor>(info);
  // As in LiteRT, only int8 starts at its zero point.
  if (info.dtype == DType::int8 && info.quantization.zero_point() != 0) {
    std::ranges::fill(value->mutable_values<int8_t>(),
                      static_cast<int8_t>(info.quantization.zero_point()));
  }
  return value;
}

}  // namespace

std::vector<Node> VariableTensors::unwrap(Node& node, bool changes) {
  std::vector<Node> assignments;
  for (TensorId& input : node.inputs) {
    if (!contains(input)) continue;
    const TensorId variable = std::exchange(input, add_value_of(input));
    const TensorId handle = handle_of(variable);
    graph_.nodes.push_back({ops::ReadVariable{true}, {handle}, {input}, node.source_op});
    if (!changes) continue;
    node.outputs.push_back(add_value_of(variable));
    assignments.push_back(
        {ops::AssignVariable{}, {handle, node.outputs.back()}, {}, node.source_op});
  }
  return assignments;
}

TensorId VariableTensors::handle_of(TensorId variable) {
  TensorId& handle = handles_[variable];
  if (handle != TensorId::none) return handle;
  const auto slot = static_cast<int32_t>(variables_.size());
  variables_.push_back({graph_.tensor(variable).name, initial_value(graph_.info(variable), bytes_),
                        number_, variable});
  const auto value = std::make_shared<const Tensor>(Tensor::from_values<int32_t>({}, {slot}));
  return handle = add_tensor(graph_, {.info = value->info(), .constant = value});
}

TensorId VariableTensors::add_value_of(TensorId variable) {
  return add_tensor(graph_, {.info = graph_.info(variable)});
}

void number_resources(Module& module) {
  std::map<std::string, int32_t> slots;
  for (Graph& graph : module.graphs) {
    for (Node& node : graph.nodes) {
      const auto* handle = node.op.as<ops::VariableHandle>();
      if (handle == nullptr) continue;
      const auto [entry, is_new] =
          slots.try_emplace(handle->name, static_cast<int32_t>(module.variables.size()));
      if (is_new) module.variables.push_back({handle->name});
      node.op = ops::VariableHandle{entry->first, entry->second};
    }
  }
}

}  // namespace ferrule::tflite

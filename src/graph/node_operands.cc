#include "graph/node_operands.h"

#include <algorithm>
#include "base/aligned_buffer.h"
#include "base/fail.h"
#include "base/interrupt.h"

namespace ferrule {

NodeOperands::NodeOperands(const Shapes& shapes, const Node& node)
    : input_count_(node.inputs.size()) {
  const size_t count = node.inputs.size() + node.outputs.size();
  operands_.reserve(count);
  for (const std::vector<TensorId>* ids : {&node.inputs, &node.outputs}) {
    for (const TensorId id : *ids) {
      operands_.push_back(id == TensorId::none ? nullptr : &shapes.graph().info(id));
      if (id == TensorId::none || !shapes.graph().tensor(id).is_symbolic()) continue;
      reshaped_.reserve(count);
      reshaped_.emplace_back(*operands_.back()).shape = shapes[id];
      operands_.back() = &reshaped_.back();
    }
  }
}

bool is_symbolic(const Graph& graph, const Node& node) noexcept {
  const auto varies = [&](TensorId id) {
    return id != TensorId::none && graph.tensor(id).is_symbolic();
  };
  return std::ranges::any_of(node.inputs, varies) || std::ranges::any_of(node.outputs, varies);
}

Status evaluate_op(const Op& op, const Operands& operands, std::span<const Tensor* const> inputs,
                   std::vector<Tensor>& results) {
  check_interrupt();
  std::vector<const std::byte*> input_data;
  input_data.reserve(inputs.size());
  for (const Tensor* input : inputs) {
    input_data.push_back(input == nullptr ? nullptr : input->bytes().data());
  }
  std::vector<std::byte*> output_data;
  results.reserve(results.size() + operands.output_count());
  output_data.reserve(operands.output_count());
  for (const TensorInfo* output : operands.outputs) {
    output_data.push_back(results.emplace_back(*output).mutable_bytes().data());
  }
  AlignedBuffer scratch(scratch_bytes(op, operands));
  return evaluate(op, {operands, input_data, output_data, scratch.data()});
}

std::vector<Tensor> evaluate_node(const Graph& graph, const Node& node,
                                  std::span<const Tensor* const> inputs) {
  std::vector<Tensor> results;
  const Status status = evaluate_op(node.op, NodeOperands(graph, node).view(), inputs, results);
  if (!status.ok()) throw data_error(graph, node.source_op, status);
  return results;
}

Error data_error(const Graph& graph, int source_op, const Status& status) {
  return data_error(describe_operator(graph, source_op), source_op, status);
}

Error data_error(const std::string& name, int source_op, const Status& status) {
  return {status.code, fmt::format("{}: {} (the value is {})", name, status.problem, status.value),
          source_op};
}

}  // namespace ferrule

#include "graph/node_operands.h"

#include "base/aligned_buffer.h"
#include "base/fail.h"
#include "base/interrupt.h"

namespace ferrule {

NodeOperands::NodeOperands(const Graph& graph, const Node& node) {
  inputs_.reserve(node.inputs.size());
  for (const TensorId id : node.inputs) {
    inputs_.push_back(id == TensorId::none ? nullptr : &graph.info(id));
  }
  outputs_.reserve(node.outputs.size());
  for (const TensorId id : node.outputs) outputs_.push_back(&graph.info(id));
}

std::vector<Tensor> evaluate_node(const Graph& graph, const Node& node,
                                  std::span<const Tensor* const> inputs) {
  check_interrupt();
  std::vector<const std::byte*> input_data;
  input_data.reserve(inputs.size());
  for (const Tensor* input : inputs) {
    input_data.push_back(input == nullptr ? nullptr : input->bytes().data());
  }
  std::vector<Tensor> outputs;
  std::vector<std::byte*> output_data;
  outputs.reserve(node.outputs.size());
  output_data.reserve(node.outputs.size());
  for (const TensorId id : node.outputs) {
    output_data.push_back(outputs.emplace_back(graph.info(id)).mutable_bytes().data());
  }
  const NodeOperands operands(graph, node);
  AlignedBuffer scratch(scratch_bytes(node.op, operands.view()));
  const Status status =
      evaluate(node.op, {operands.view(), input_data, output_data, scratch.data()});
  if (!status.ok()) throw data_error(graph, node.source_op, status);
  return outputs;
}

Error data_error(const Graph& graph, int source_op, const Status& status) {
  return {status.code,
          fmt::format("{}: {} (the value is {})", describe_operator(graph, source_op),
                      status.problem, status.value),
          source_op};
}

}  // namespace ferrule

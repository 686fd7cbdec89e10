#include "graph/run_node.h"

#include <algorithm>
#include <string>

#include "base/fail.h"
#include "graph/node_operands.h"
#include "graph/shape_inference.h"

namespace ferrule {
namespace {

/// Checks `value` against the declared type and shape, and gives it the declared quantization,
/// which its readers expect.
Value conform(const Shapes& shapes, TensorId id, size_t position, Value value) {
  const TensorDef& declared = shapes.graph().tensor(id);
  const TensorInfo& info = value->info();
  const bool fits =
      declared.dynamic ||
      (declared.is_symbolic() ? info.shape == shapes[id] : info.shape == declared.info.shape);
  if (info.dtype != declared.info.dtype || !fits) {
    fail(ErrorCode::invalid_input, "output {} is {}, and the model declares {}", position,
         to_string(info), to_string(TensorInfo{declared.info.dtype, shapes[id]}));
  }
  if (!declared.dynamic || info.quantization == declared.info.quantization) return value;
  return std::make_shared<const Tensor>(
      Tensor::from_bytes({info.dtype, info.shape, declared.info.quantization}, value->bytes()));
}

}  // namespace

bool is_dynamic(const Graph& graph, const Node& node) noexcept {
  const auto dynamic = [&](TensorId id) {
    return id != TensorId::none && graph.tensor(id).dynamic;
  };
  return std::ranges::any_of(node.inputs, dynamic) || std::ranges::any_of(node.outputs, dynamic);
}

bool is_computed(const Graph& graph, TensorId id) noexcept {
  return id != TensorId::none && !graph.tensor(id).constant;
}

FittedNode::FittedNode(const Graph& graph, const Node& node, std::span<const Value> inputs)
    : graph_(graph), node_(node), inputs_(inputs) {
  std::vector<const Tensor*> values;
  for (const Value& input : inputs) {
    input_infos_.push_back(input ? &input->info() : nullptr);
    values.push_back(input.get());
  }
  outputs_.reserve(node.outputs.size());
  for (const TensorId id : node.outputs) {
    output_infos_.push_back(&outputs_.emplace_back(graph.info(id)));
  }
  std::vector<Shape> shapes(outputs_.size());
  InferContext context{operands(), values, shapes};
  try {
    infer(node.op, context);
    for (size_t i = 0; i < shapes.size(); ++i) {
      outputs_[i].shape = shapes[i];
      check_result(outputs_[i]);
    }
    check_work(node.op, operands());
  } catch (const Error& error) {
    // Shapes that do not fit at run time are blamed on the input data, since the file may be valid.
    const bool invalid = error.code() == ErrorCode::invalid_model;
    throw Error(invalid ? ErrorCode::invalid_input : error.code(),
                fmt::format("{}: {}; {}", describe_operator(graph, node.source_op), error.what(),
                            describe_inputs(input_infos_)),
                node.source_op);
  }
}

void FittedNode::compute(Host& host, std::span<Value> outputs) const {
  std::vector<const std::byte*> input_data;
  input_data.reserve(inputs_.size());
  for (const Value& input : inputs_) input_data.push_back(input ? input->bytes().data() : nullptr);
  std::vector<std::byte*> output_data;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const std::shared_ptr<Tensor> output = host.allocate(outputs_[i]);
    output_data.push_back(output->mutable_bytes().data());
    outputs[i] = output;
  }
  std::shared_ptr<Tensor> scratch;
  if (const size_t bytes = scratch_bytes(node_.op, operands()); bytes > 0) {
    scratch = host.allocate({DType::uint8, Shape{static_cast<int64_t>(bytes)}});
  }
  const Status status = evaluate(node_.op, {operands(), input_data, output_data,
                                            scratch ? scratch->mutable_bytes().data() : nullptr});
  if (!status.ok()) throw data_error(graph_, node_.source_op, status);
}

void run_host_node(const Shapes& shapes, const Node& node, HostContext context) {
  const Graph& graph = shapes.graph();
  try {
    run_on_host(node.op, context);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const TensorId id = node.outputs[i];
      context.outputs[i] = conform(shapes, id, i, std::move(context.outputs[i]));
    }
  } catch (const Error& error) {
    throw Error(error.code(),
                fmt::format("{}: {}", describe_operator(graph, node.source_op), error.what()),
                node.source_op, error.tensor());
  }
}

}  // namespace ferrule

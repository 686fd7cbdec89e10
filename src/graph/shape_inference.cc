#include "graph/shape_inference.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "graph/node_operands.h"
#include "ops/reshape.h"
#include "ops/unsupported.h"

namespace ferrule {
namespace {

/// Whether a tensor could be a shape, a list of paddings or a step towards one. The limits keep the
/// work for each node constant.
bool is_small(const TensorInfo& info) noexcept {
  return info.shape.rank() <= 2 && info.shape.element_count() <= 64 && !info.is_quantized();
}

/// infer() may rely on its outputs' scales and zero points, though not yet on their shapes.
void check_steps(TensorInfo info) {
  info.shape = Shape{std::ssize(info.quantization.scales)};
  info.quantization.axis = 0;
  info.validate();
}

std::string describe_inputs(const Graph& graph, const Node& node) {
  constexpr size_t kMaxListed = 8;
  if (node.inputs.empty()) return "it has no inputs";
  std::string text = node.inputs.size() == 1 ? "its input is " : "its inputs are ";
  for (size_t i = 0; i < std::min(node.inputs.size(), kMaxListed); ++i) {
    if (i > 0) text += ", ";
    text += node.inputs[i] == TensorId::none ? "none" : to_string(graph.info(node.inputs[i]));
  }
  if (node.inputs.size() > kMaxListed) {
    text += fmt::format(" and {} more", node.inputs.size() - kMaxListed);
  }
  return text;
}

}  // namespace

void check_tensor(const TensorDef& tensor) {
  tensor.info.validate();
  if (tensor.constant == nullptr && tensor.info.byte_size() > kMaxTensorBytes) {
    fail(ErrorCode::invalid_model, "{} is over the limit of {} GiB for a tensor",
         to_string(tensor.info), kMaxTensorBytes >> 30);
  }
}

const Tensor* ShapeInference::value(TensorId id) const noexcept {
  if (id == TensorId::none) return nullptr;
  if (const auto& constant = graph_.tensor(id).constant) return constant.get();
  return index_of(id) < values_.size() ? values_[index_of(id)].get() : nullptr;
}

void ShapeInference::visit(const Node& node) {
  if (!node.op.is<ops::Unsupported>()) {
    for (const TensorId id : node.outputs) check_steps(graph_.info(id));
  }
  std::vector<const Tensor*> inputs;
  inputs.reserve(node.inputs.size());
  for (const TensorId id : node.inputs) inputs.push_back(value(id));
  std::vector<Shape> shapes(node.outputs.size());
  const NodeOperands operands(graph_, node);
  InferContext context{operands.view(), inputs, shapes};
  try {
    infer(node.op, context);
  } catch (const ValueNeeded&) {
    fail(ErrorCode::unsupported, "its output shape depends on an input that is not constant");
  }

  const auto swap_shapes = [&] {
    for (size_t i = 0; i < shapes.size(); ++i) {
      std::swap(graph_.tensor(node.outputs[i]).info.shape, shapes[i]);
    }
  };
  swap_shapes();
  try {
    for (const TensorId id : node.outputs) check_tensor(graph_.tensor(id));
    compute_values(node, inputs);
  } catch (const Error&) {
    swap_shapes();
    throw;
  }
}

void ShapeInference::compute_values(const Node& node, const std::vector<const Tensor*>& inputs) {
  const auto small = [this](TensorId id) { return is_small(graph_.info(id)); };
  const auto at_hand = [&](TensorId id) {
    return id == TensorId::none || (value(id) != nullptr && small(id));
  };
  const bool reads_values = !node.op.is<ops::ShapeOf>();
  if (reads_values && !std::ranges::all_of(node.inputs, at_hand)) return;
  if (!std::ranges::all_of(node.outputs, small)) return;

  std::vector<Tensor> results = evaluate_node(graph_, node, inputs);
  values_.resize(graph_.tensors.size());
  for (size_t i = 0; i < results.size(); ++i) {
    values_[index_of(node.outputs[i])] = std::make_unique<Tensor>(std::move(results[i]));
  }
}

std::string describe_failure(const Graph& graph, const Node& node, const Error& error) {
  if (error.op()) return error.what();
  return fmt::format("{}: {}; {}", describe_operator(graph, node.source_op), error.what(),
                     describe_inputs(graph, node));
}

}  // namespace ferrule

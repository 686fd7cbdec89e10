#include "graph/shape_inference.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "graph/calls.h"
#include "graph/node_operands.h"
#include "ops/control/custom.h"
#include "ops/core/unsupported.h"
#include "ops/movement/reshape.h"

namespace ferrule {
namespace {

/// Checks an output's scales and zero points but not its shape, which is not inferred yet. An op's
/// infer() may rely on them.
void check_quantization(TensorInfo info) {
  info.shape = Shape{std::ssize(info.quantization.scales)};
  info.quantization.axis = 0;
  info.validate();
}

}  // namespace

bool is_small(const TensorInfo& info) noexcept {
  return info.shape.rank() <= 2 && info.shape.element_count() <= 64 && !info.is_quantized();
}

void check_result(const TensorInfo& info) {
  info.validate();
  if (info.byte_size() > kMaxTensorBytes) {
    fail(ErrorCode::invalid_model, "{} is over the limit of {} GiB for a tensor", to_string(info),
         static_cast<double>(kMaxTensorBytes) / (1 << 30));
  }
}

void check_tensor(const TensorDef& tensor) {
  tensor.constant ? tensor.info.validate() : check_result(tensor.info);
}

void check_work(const Op& op, const Operands& operands) {
  if (macs(op, operands) > kMaxMacs) {
    fail(ErrorCode::invalid_model, "it is over the limit of 2^42 multiply-accumulates");
  }
}

const Tensor* ShapeInference::value(TensorId id) const noexcept {
  if (id == TensorId::none) return nullptr;
  if (const auto& constant = graph_.tensor(id).constant) return constant.peek();
  return index_of(id) < values_.size() ? values_[index_of(id)].get() : nullptr;
}

void ShapeInference::set_value(TensorId id, const Tensor* value) {
  values_.resize(graph_.tensors.size());
  values_[index_of(id)] = {std::shared_ptr<void>(), value};
}

void ShapeInference::visit(const Node& node) {
  values_read_ = 0;
  if (!node.op.is<ops::Unsupported>()) {
    for (const TensorId id : node.outputs) check_quantization(graph_.info(id));
  }
  std::vector<const Tensor*> inputs;
  inputs.reserve(node.inputs.size());
  for (const TensorId id : node.inputs) inputs.push_back(value(id));
  std::optional<std::vector<Shape>> inferred = shapes_of(node, inputs);
  if (!inferred) {
    for (const TensorId id : node.outputs) graph_.tensor(id).dynamic = true;
    return;
  }

  std::vector<Shape>& shapes = *inferred;
  const auto swap_shapes = [&] {
    for (size_t i = 0; i < shapes.size(); ++i) {
      std::swap(graph_.tensor(node.outputs[i]).info.shape, shapes[i]);
    }
  };
  swap_shapes();
  try {
    for (const TensorId id : node.outputs) check_tensor(graph_.tensor(id));
    check_work(node.op, NodeOperands(graph_, node).view());
    if (!node.op.needs_host()) compute_values(node, inputs);
  } catch (const Error&) {
    swap_shapes();
    throw;
  }
  for (const TensorId id : node.outputs) graph_.tensor(id).dynamic = false;
}

std::optional<std::vector<Shape>> ShapeInference::shapes_of(const Node& node,
                                                            std::span<const Tensor*> values) {
  const bool has_dynamic_input = std::ranges::any_of(node.inputs, [this](TensorId id) {
    return id != TensorId::none && graph_.tensor(id).dynamic;
  });
  if (calls_ != nullptr && !node.outputs.empty() && !called_graphs(node).empty()) {
    return has_dynamic_input ? std::nullopt
                             : calls_->of(graph_, node, values.empty() ? nullptr : values[0]);
  }
  if (has_dynamic_input && node.op.is<ops::Custom>()) return std::nullopt;
  std::vector<Shape> shapes(node.outputs.size());
  const NodeOperands operands(graph_, node);
  InferContext context{operands.view(), values, shapes};
  try {
    infer(node.op, context);
    values_read_ = context.values_read;
  } catch (const ValueNeeded&) {
    // A deferred constant is loaded only for the rare op whose shape depends on a large input.
    for (size_t i = 0; i < std::min<size_t>(values.size(), 64); ++i) {
      if (values[i] != nullptr || (context.values_read >> i & 1U) == 0) continue;
      values[i] = graph_.tensor(node.inputs[i]).constant.get();
      if (values[i] != nullptr) return shapes_of(node, values);
    }
    return std::nullopt;
  } catch (const Error& error) {
    // Guessed input shapes need not fit, so that error is left to the run. An unsupported type is
    // still reported here, before the run. So is any error of a node that needs a host, which is
    // not inferred again.
    if (!has_dynamic_input || error.code() == ErrorCode::unsupported || node.op.needs_host()) throw;
  }
  return has_dynamic_input ? std::nullopt : std::optional(std::move(shapes));
}

void ShapeInference::compute_values(const Node& node, const std::vector<const Tensor*>& inputs) {
  const auto small = [this](TensorId id) { return is_small(graph_.info(id)); };
  const auto is_small_and_known = [&](TensorId id) {
    return id == TensorId::none || (value(id) != nullptr && small(id));
  };
  const bool reads_values = !node.op.is<ops::ShapeOf>();
  if (reads_values && !std::ranges::all_of(node.inputs, is_small_and_known)) return;
  if (!std::ranges::all_of(node.outputs, small)) return;

  std::vector<Tensor> results = evaluate_node(graph_, node, inputs);
  values_.resize(graph_.tensors.size());
  for (size_t i = 0; i < results.size(); ++i) {
    values_[index_of(node.outputs[i])] = std::make_shared<Tensor>(std::move(results[i]));
  }
}

std::string describe_inputs(std::span<const TensorInfo* const> inputs) {
  constexpr size_t kMaxListed = 8;
  if (inputs.empty()) return "it has no inputs";
  std::string text = inputs.size() == 1 ? "its input is " : "its inputs are ";
  for (size_t i = 0; i < std::min(inputs.size(), kMaxListed); ++i) {
    if (i > 0) text += ", ";
    text += inputs[i] == nullptr ? "none" : to_string(*inputs[i]);
  }
  if (inputs.size() > kMaxListed) text += fmt::format(" and {} more", inputs.size() - kMaxListed);
  return text;
}

std::string describe_failure(const Graph& graph, const Node& node, const Error& error) {
  if (error.op()) return error.what();
  return fmt::format("{}: {}; {}", describe_operator(graph, node.source_op), error.what(),
                     describe_inputs(NodeOperands(graph, node).view().inputs));
}

}  // namespace ferrule

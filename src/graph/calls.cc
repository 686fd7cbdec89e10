#include "graph/calls.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/fail.h"
#include "graph/shape_inference.h"
#include "ops/control/subgraphs.h"

namespace ferrule {
namespace {

/// The inputs that a node passes to its subgraphs.
std::span<const TensorId> arguments_of(const Node& node) {
  return std::span(node.inputs).subspan(node.op.is<ops::If>() && !node.inputs.empty() ? 1 : 0);
}

void expect_same_types(const Graph& caller, std::span<const TensorId> given, const Graph& subgraph,
                       std::span<const TensorId> declared, size_t number, const char* role) {
  if (given.size() != declared.size()) {
    fail(ErrorCode::invalid_model, "subgraph {} has {} {}s, not {}", number, declared.size(), role,
         given.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] == TensorId::none) fail(ErrorCode::invalid_model, "{} {} is missing", role, i);
    if (caller.info(given[i]).dtype != subgraph.info(declared[i]).dtype) {
      fail(ErrorCode::invalid_model, "{} {} of subgraph {} is {}, not {}", role, i, number,
           to_string(subgraph.info(declared[i]).dtype), to_string(caller.info(given[i]).dtype));
    }
  }
}

void check_call(const Module& module, const Graph& caller, const Node& node, size_t number,
                bool is_condition) {
  if (number >= module.graphs.size()) {
    fail(ErrorCode::invalid_model, "it calls subgraph {}, and there are {}",
         static_cast<int64_t>(number), module.graphs.size());
  }
  if (node.op.is<ops::If>() && (node.inputs.empty() || node.inputs[0] == TensorId::none)) {
    fail(ErrorCode::invalid_model, "it has no condition");
  }
  const Graph& subgraph = module.graphs[number];
  expect_same_types(caller, arguments_of(node), subgraph, subgraph.inputs, number, "input");
  if (is_condition) {
    if (subgraph.outputs.size() == 1) return;
    fail(ErrorCode::invalid_model, "its condition has {} outputs", subgraph.outputs.size());
  }
  expect_same_types(caller, node.outputs, subgraph, subgraph.outputs, number, "output");
  if (const auto* loop = node.op.as<ops::While>()) {
    const size_t carried =
        subgraph.outputs.size() - std::min(loop->stacked.size(), subgraph.outputs.size());
    expect_same_types(caller, node.inputs, subgraph, std::span(subgraph.outputs).first(carried),
                      number, "output");
  }
}

class GraphOrder {
 public:
  explicit GraphOrder(const Module& module) : module_(module), heights_(module.graphs.size()) {}

  /// Returns the number of graphs in the longest chain of calls from `number`.
  size_t visit(size_t number, size_t depth) {
    if (depth + heights_[number] > kMaxNesting) {
      fail(ErrorCode::invalid_model, "subgraph {} calls itself, or is nested more than {} deep",
           number, kMaxNesting);
    }
    if (heights_[number] > 0) return heights_[number];
    size_t height = 1;
    for (const Node& node : module_.graphs[number].nodes) {
      for (const size_t subgraph : checked_calls(number, node)) {
        height = std::max(height, 1 + visit(subgraph, depth + 1));
      }
    }
    order_.push_back(number);
    return heights_[number] = height;
  }

  std::vector<size_t> take() && { return std::move(order_); }

 private:
  std::vector<size_t> checked_calls(size_t number, const Node& node) const {
    const Graph& caller = module_.graphs[number];
    std::vector<size_t> subgraphs = called_graphs(node);
    try {
      for (size_t i = 0; i < subgraphs.size(); ++i) {
        check_call(module_, caller, node, subgraphs[i], i == 0 && node.op.is<ops::While>());
      }
    } catch (const Error& error) {
      throw Error(error.code(),
                  fmt::format("{}{}: {}", number == 0 ? "" : fmt::format("subgraph {}: ", number),
                              describe_operator(caller, node.source_op), error.what()),
                  node.source_op);
    }
    return subgraphs;
  }

  const Module& module_;
  /// By graph, the result of visit(); 0 until that has returned.
  std::vector<size_t> heights_;
  std::vector<size_t> order_;
};

}  // namespace

std::vector<size_t> called_graphs(const Node& node) {
  if (!node.op.needs_host()) return {};
  if (const auto* call = node.op.as<ops::Call>()) return {call->graph};
  if (const auto* call = node.op.as<ops::CallOnce>()) return {call->graph};
  if (const auto* choice = node.op.as<ops::If>()) return {choice->then_graph, choice->else_graph};
  if (const auto* loop = node.op.as<ops::While>()) return {loop->condition_graph, loop->body_graph};
  return {};
}

std::vector<size_t> order_graphs(const Module& module) {
  GraphOrder order(module);
  order.visit(0, 0);
  for (const Signature& signature : module.signatures) order.visit(signature.graph, 0);
  return std::move(order).take();
}

CallShapes::CallShapes(const Module& module) : module_(module), visits_left_(100'000) {
  for (const Graph& graph : module.graphs) visits_left_ += 4 * std::ssize(graph.tensors);
}

std::optional<std::vector<Shape>> CallShapes::of(const Graph& caller, const Node& node,
                                                 const Tensor* first_input) {
  const std::vector<size_t> subgraphs = called_graphs(node);
  std::vector<Shape> inputs;
  for (const TensorId id : arguments_of(node)) inputs.push_back(caller.info(id).shape);
  if (node.op.is<ops::If>() && first_input != nullptr && first_input->bytes().size() == 1) {
    return through(subgraphs[first_input->bytes()[0] != std::byte{0} ? 0 : 1], inputs);
  }
  std::optional<std::vector<Shape>> outputs = through(subgraphs.back(), inputs);
  if (node.op.is<ops::While>() && outputs != inputs) return std::nullopt;
  if (node.op.is<ops::If>() && outputs != through(subgraphs.front(), inputs)) return std::nullopt;
  return outputs;
}

std::optional<std::vector<Shape>> CallShapes::through(size_t graph,
                                                      const std::vector<Shape>& inputs) {
  const Graph& original = module_.graphs[graph];
  visits_left_ -= 1 + std::ssize(original.tensors) + std::ssize(original.nodes);
  if (visits_left_ < 0) return std::nullopt;
  Graph subgraph = original;
  try {
    for (size_t i = 0; i < inputs.size(); ++i) {
      subgraph.tensor(subgraph.inputs[i]).info.shape = inputs[i];
      check_tensor(subgraph.tensor(subgraph.inputs[i]));
    }
    ShapeInference inference(subgraph, this);
    for (const Node& node : subgraph.nodes) inference.visit(node);
  } catch (const Error&) {
    return std::nullopt;  // It is an error only if this subgraph really runs.
  }
  std::vector<Shape> outputs;
  for (const TensorId id : subgraph.outputs) {
    if (subgraph.tensor(id).dynamic) return std::nullopt;
    outputs.push_back(subgraph.info(id).shape);
  }
  return outputs;
}

}  // namespace ferrule

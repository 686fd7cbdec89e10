#include "passes/fold_constants.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "base/fail.h"
#include "base/memory_account.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "graph/shape_inference.h"
#include "graph/symbolic/shape_values.h"
#include "ops/movement/reshape.h"
#include "ops/quantization/convert.h"
#include "ops/quantization/explicit_scales.h"

namespace ferrule {
namespace {

bool folds_at_level(const Graph& graph, const Node& node, FoldLevel level) {
  // A node that the importer added, such as one that rearranges a filter, is folded at every level:
  // its outputs are not tensors of the file.
  const auto is_internal = [&](TensorId id) { return graph.tensor(id).source_id < 0; };
  const auto* convert = node.op.as<ops::Convert>();
  return level == FoldLevel::all || std::ranges::all_of(node.outputs, is_internal) ||
         node.op.is<ops::ExpandWeights>() ||
         (convert != nullptr && (convert->kind == ops::ConvertKind::dequantize ||
                                 convert->kind == ops::ConvertKind::densify));
}

/// By TensorId, whether any node reads the tensor.
std::vector<bool> mark_read(const Graph& graph) {
  std::vector<bool> is_read(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.inputs) {
      if (id != TensorId::none) is_read[index_of(id)] = true;
    }
  }
  return is_read;
}

bool is_known(const Graph& graph, const Node& node, bool has_final_shapes) {
  if (node.outputs.empty() || runs_on_host(graph, node) || is_symbolic(graph, node) ||
      node.op.is<ops::ShapeValues>()) {
    return false;
  }
  const auto is_variable = [&](TensorId id) { return is_computed(graph, id); };
  return (has_final_shapes && node.op.is<ops::ShapeOf>()) ||
         std::ranges::none_of(node.inputs, is_variable);
}

/// Whether each of the node's results is worth computing apart, when it is first needed.
bool is_worth_deferring(const Graph& graph, const Node& node) {
  constexpr size_t kMostOutputs = 8;
  const auto is_large = [&](TensorId id) {
    return id != TensorId::none && !is_small(graph.info(id));
  };
  return !node.op.is<ops::ShapeOf>() && node.outputs.size() <= kMostOutputs &&
         (std::ranges::any_of(node.inputs, is_large) ||
          std::ranges::any_of(node.outputs, is_large));
}

void fold_at_once(Graph& graph, const Node& node) {
  std::vector<std::shared_ptr<const Tensor>> loaded;
  std::vector<const Tensor*> inputs;
  for (const TensorId id : node.inputs) {
    const bool is_read = id != TensorId::none && !node.op.is<ops::ShapeOf>();
    inputs.push_back(is_read ? loaded.emplace_back(graph.tensor(id).constant.load()).get()
                             : nullptr);
  }
  std::vector<Tensor> results = evaluate_node(graph, node, inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    graph.tensor(node.outputs[i]).constant = std::make_shared<const Tensor>(std::move(results[i]));
  }
}

}  // namespace

ConstantValue fold_node(const Graph& graph, const Node& node, size_t output,
                        DerivedConstants& derived) {
  // A graph of the node alone, which the constant can keep.
  const auto alone = std::make_shared<Graph>();
  std::string method = fmt::format("{} {}", to_string(node.op), output);
  const auto add = [&](TensorId id) {
    if (id == TensorId::none) return id;
    append_key(method, graph.info(id));
    alone->tensors.push_back({.info = graph.info(id)});
    return static_cast<TensorId>(alone->tensors.size() - 1);
  };
  Node copy{.op = node.op, .source_op = node.source_op};
  std::vector<ConstantValue> sources;
  for (const TensorId id : node.inputs) {
    copy.inputs.push_back(add(id));
    sources.push_back(id == TensorId::none ? nullptr : graph.tensor(id).constant);
  }
  std::ranges::transform(node.outputs, std::back_inserter(copy.outputs), add);
  const auto compute = [alone, copy, output, name = describe_operator(graph, node.source_op)](
                           std::span<const Tensor* const> inputs) {
    std::vector<Tensor> results;
    const Status status = evaluate_op(copy.op, NodeOperands(*alone, copy).view(), inputs, results);
    if (!status.ok()) throw data_error(name, copy.source_op, status);
    return std::move(results[output]);
  };
  return derived.derive(std::move(method), graph.info(node.outputs[output]), std::move(sources),
                        compute);
}

void fold_constants(Graph& graph, const FoldOptions& options) {
  for (const TensorId id : options.variables) graph.tensor(id).constant = nullptr;
  const auto is_variable = [&](TensorId id) {
    return std::ranges::binary_search(options.variables, id);
  };
  // Quantized weights that an integer layer may take as they are stay unexpanded here. The
  // expand_weights pass makes their float form only where a plan needs it.
  const auto is_left_for_later = [&, is_read = mark_read(graph)](const Node& node) {
    const auto* expansion = node.op.as<ops::ExpandWeights>();
    return expansion != nullptr && (!is_read[index_of(node.outputs[0])] ||
                                    (expansion->is_deferred && options.level == FoldLevel::all));
  };
  DerivedConstants own_cache;
  DerivedConstants& derived = options.derived != nullptr ? *options.derived : own_cache;
  const MemoryAccount memory(options.max_bytes);
  std::vector<MemoryAccount::Charge> charges;
  const auto fold = [&](const Node& node) {
    for (const TensorId id : node.outputs)
      charges.push_back(memory.charge(graph.info(id).byte_size()));
    const auto scratch = memory.charge(scratch_bytes(node.op, NodeOperands(graph, node).view()));
    if (!is_worth_deferring(graph, node)) return fold_at_once(graph, node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      graph.tensor(node.outputs[i]).constant = fold_node(graph, node, i, derived);
    }
  };
  std::vector<Node> remaining;
  remaining.reserve(graph.nodes.size());
  for (Node& node : graph.nodes) {
    if (folds_at_level(graph, node, options.level) &&
        is_known(graph, node, options.has_final_shapes) && !is_left_for_later(node) &&
        std::ranges::none_of(node.outputs, is_variable)) {
      fold(node);
    } else {
      remaining.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(remaining);
}

}  // namespace ferrule

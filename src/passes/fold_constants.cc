#include "passes/fold_constants.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "base/memory_account.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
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

bool is_known(const Graph& graph, const Node& node) {
  if (node.outputs.empty() || runs_on_host(graph, node)) return false;
  return node.op.is<ops::ShapeOf>() || std::ranges::all_of(node.inputs, [&](TensorId id) {
           return id == TensorId::none || graph.tensor(id).constant != nullptr;
         });
}

class Folder {
 public:
  Folder(Graph& graph, const FoldOptions& options)
      : graph_(graph),
        weights_(options.weights),
        memory_(options.max_bytes),
        depends_on_shapes_(graph.tensors.size()) {}

  void fold(const Node& node) {
    const bool depends_on_shapes =
        node.op.is<ops::ShapeOf>() || std::ranges::any_of(node.inputs, [this](TensorId id) {
          return id != TensorId::none && depends_on_shapes_[index_of(id)];
        });
    for (const TensorId id : node.outputs) {
      depends_on_shapes_[index_of(id)] = depends_on_shapes;
      charges_.push_back(memory_.charge(graph_.info(id).byte_size()));
    }
    const bool is_shared = weights_ != nullptr && !depends_on_shapes;
    if (is_shared && weights_->contains(node.outputs.back())) {
      for (const TensorId id : node.outputs) graph_.tensor(id).constant = weights_->at(id);
      return;
    }
    compute(node);
    if (!is_shared) return;
    for (const TensorId id : node.outputs) (*weights_)[id] = graph_.tensor(id).constant;
  }

 private:
  void compute(const Node& node) {
    std::vector<const Tensor*> inputs;
    inputs.reserve(node.inputs.size());
    for (const TensorId id : node.inputs) {
      inputs.push_back(id == TensorId::none ? nullptr : graph_.tensor(id).constant.get());
    }
    const auto scratch = memory_.charge(scratch_bytes(node.op, NodeOperands(graph_, node).view()));
    std::vector<Tensor> results = evaluate_node(graph_, node, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      graph_.tensor(node.outputs[i]).constant =
          std::make_shared<const Tensor>(std::move(results[i]));
    }
  }

  Graph& graph_;
  FoldedWeights* weights_;
  MemoryAccount memory_;
  std::vector<MemoryAccount::Charge> charges_;
  /// By TensorId, whether the folded value derives from a ShapeOf node.
  std::vector<bool> depends_on_shapes_;
};

}  // namespace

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
  Folder folder(graph, options);
  std::vector<Node> remaining;
  remaining.reserve(graph.nodes.size());
  for (Node& node : graph.nodes) {
    if (folds_at_level(graph, node, options.level) && is_known(graph, node) &&
        !is_left_for_later(node) && std::ranges::none_of(node.outputs, is_variable)) {
      folder.fold(node);
    } else {
      remaining.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(remaining);
}

}  // namespace ferrule

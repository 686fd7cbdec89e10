#include "diff/core/part_labels.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"

namespace ferrule::verify {
namespace {

/// How many nodes back a trace goes. A detector's head takes about ten.
constexpr int kDeepestTrace = 24;

class LabelTrace {
 public:
  LabelTrace(const Graph& graph, std::span<const Node* const> producers)
      : graph_(graph), producers_(producers) {}

  const Labels& of(TensorId id, int depth = 0) {
    if (const auto found = known_.find(id); found != known_.end()) return found->second;
    const Node* node = producers_[index_of(id)];
    const bool ends = node == nullptr || node->inputs.empty() || depth == kDeepestTrace;
    return known_[id] = ends ? fresh() : through(*node, id, depth + 1);
  }

 private:
  Labels fresh() { return {next_label_++}; }

  Labels through(const Node& node, TensorId id, int depth) {
    const Op& op = node.op;
    if (op.is<ops::Softmax>()) return {Labels::kDistribution};
    if (op.is<ops::Unary>() && op.get<ops::Unary>().kind == ops::UnaryKind::logistic) {
      return {Labels::kScores};
    }
    if (op.is<ops::Unary, ops::Binary>()) return through_elementwise(node, depth);
    if (op.is<ops::Reshape, ops::Squeeze, ops::ExpandDims, ops::Convert>()) {
      const Labels& labels = of(node.inputs[0], depth);
      return labels.each.empty() || !is_dynamic(graph_, node) ? labels : fresh();
    }
    if (op.is<ops::Reduce>() && op.get<ops::Reduce>().kind == ops::ReduceKind::max) {
      return is_scores(node.inputs[0], depth) ? Labels{Labels::kScores} : fresh();
    }
    if (op.is<ops::Concat>()) return through_move(node, node.inputs.size(), id, depth);
    if (op.is<ops::Transpose, ops::Slice, ops::StridedSlice, ops::Split, ops::Gather>()) {
      return through_move(node, 1, id, depth);
    }
    return fresh();
  }

  bool is_scores(TensorId id, int depth) {
    const Labels& labels = of(id, depth);
    return labels.each.empty() && labels.all == Labels::kScores;
  }

  /// A function of one tensor keeps its parts apart, though it changes what they mean.
  Labels through_elementwise(const Node& node, int depth) {
    std::vector<TensorId> operands = node.inputs;
    std::erase_if(operands, [&](TensorId id) { return !is_computed(graph_, id); });
    const auto* binary = node.op.as<ops::Binary>();
    if (operands.size() == 2 && binary != nullptr && binary->kind == ops::BinaryKind::mul &&
        is_scores(operands[0], depth) && is_scores(operands[1], depth)) {
      return {Labels::kScores};
    }
    if (operands.size() != 1 || is_dynamic(graph_, node) ||
        graph_.info(operands[0]).shape != graph_.info(node.outputs[0]).shape) {
      return fresh();
    }
    Labels labels = of(operands[0], depth);
    labels.all = next_label_++;
    std::map<int32_t, int32_t> renamed;
    for (int32_t& label : labels.each) {
      const auto [entry, is_new] = renamed.try_emplace(label, next_label_);
      if (is_new) ++next_label_;
      label = entry->second;
    }
    return labels;
  }

  /// For a node that moves the elements of its first `moved` inputs: runs it on their labels.
  Labels through_move(const Node& node, size_t moved, TensorId id, int depth) {
    const std::span<const TensorId> inputs = node.inputs;
    const int32_t first = of(inputs[0], depth).all;
    const auto is_like_first = [&](TensorId input) {
      const Labels& labels = of(input, depth);
      return labels.each.empty() && labels.all == first;
    };
    if (std::ranges::all_of(inputs.first(moved), is_like_first)) return {first};
    const auto varies = [&](TensorId input) { return is_computed(graph_, input); };
    if (is_dynamic(graph_, node) || std::ranges::any_of(inputs.subspan(moved), varies)) {
      return fresh();
    }

    Graph alone{.whole = {std::shared_ptr<void>(), &graph_}};
    Node mover = node;
    for (std::vector<TensorId>* ids : {&mover.inputs, &mover.outputs}) {
      for (TensorId& own : *ids) {
        if (own == TensorId::none) continue;
        alone.tensors.push_back({.info = graph_.info(own)});
        own = static_cast<TensorId>(alone.tensors.size() - 1);
      }
    }
    const auto hold_labels = [&](TensorId own) {
      return alone.tensor(own).info = {DType::int32, alone.info(own).shape};
    };
    std::ranges::for_each(mover.outputs, hold_labels);
    std::vector<Tensor> values;
    values.reserve(moved);
    std::vector<const Tensor*> operands;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (i < moved) {
        operands.push_back(&values.emplace_back(hold_labels(mover.inputs[i])));
        spell_out(of(inputs[i], depth), values.back().mutable_values<int32_t>());
      } else {
        operands.push_back(inputs[i] == TensorId::none ? nullptr
                                                       : graph_.tensor(inputs[i]).constant.get());
      }
    }
    const std::vector<Tensor> results = evaluate_node(alone, mover, operands);
    const auto position = std::ranges::find(node.outputs, id) - node.outputs.begin();
    return condense(results[static_cast<size_t>(position)].values<int32_t>());
  }

  static void spell_out(const Labels& labels, std::span<int32_t> each) {
    std::ranges::fill(each, labels.all);
    std::ranges::copy(labels.each, each.begin());
  }

  Labels condense(std::span<const int32_t> each) {
    if (each.empty()) return fresh();
    if (std::ranges::count(each, each[0]) == std::ssize(each)) return {each[0]};
    return {.each = {each.begin(), each.end()}};
  }

  const Graph& graph_;
  std::span<const Node* const> producers_;
  std::map<TensorId, Labels> known_;
  int32_t next_label_ = Labels::kDistribution + 1;
};

}  // namespace

bool Labels::has(int32_t label) const {
  return each.empty() ? all == label : std::ranges::find(each, label) != each.end();
}

Labeller::Labeller(const Graph& graph) : graph_(graph), producers_(graph.tensors.size()) {
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.outputs) producers_[index_of(id)] = &node;
  }
}

Labels Labeller::operator()(TensorId id) const { return LabelTrace(graph_, producers_).of(id); }

}  // namespace ferrule::verify

#include "passes/rewriter.h"

#include <algorithm>
#include <array>

#include "base/interrupt.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "ops/movement/common.h"

namespace ferrule::passes {
namespace {

/// A derived constant. It keeps its sources alive, because their addresses are its cache key and
/// must not be reused.
struct Derived {
  Tensor value;
  std::vector<std::shared_ptr<const Tensor>> sources;
};

}  // namespace

Rewriter::Rewriter(const Graph& graph, const OperatorRange& range, DerivedConstants& derived)
    : graph_(graph),
      range_(range),
      derived_(derived),
      producers_(graph.tensors.size()),
      readers_(graph.tensors.size()) {
  LiveNodes live(graph, range);
  uses_ = std::move(live.uses);
  for (const NodeId id : live.nodes) {
    const Node& node = graph.node(id);
    if (runs_on_host(graph, node)) continue;
    nodes_.push_back(&node);
    for (const TensorId output : node.outputs) producers_[index_of(output)] = &node;
    for (const TensorId input : node.inputs) {
      if (input != TensorId::none) readers_[index_of(input)] = &node;
    }
  }
}

const Node* Rewriter::private_producer(TensorId id) const noexcept {
  return is_private(id) ? producers_[index_of(id)] : nullptr;
}

const Node* Rewriter::producer(TensorId id) const noexcept {
  const Node* node = index_of(id) < producers_.size() ? producers_[index_of(id)] : nullptr;
  return node == nullptr || range_.apart.contains(node->source_op) ? nullptr : node;
}

const Node* Rewriter::sole_reader(TensorId id) const noexcept {
  return is_private(id) ? readers_[index_of(id)] : nullptr;
}

bool Rewriter::is_private(TensorId id) const noexcept {
  const Node* producer = producers_[index_of(id)];
  const Node* reader = readers_[index_of(id)];
  if (uses_[index_of(id)] != 1 || producer == nullptr || reader == nullptr) return false;
  return producer->source_op == reader->source_op ||
         !(range_.apart.contains(producer->source_op) || range_.apart.contains(reader->source_op));
}

const TensorDef& Rewriter::tensor(TensorId id) const noexcept {
  const size_t old_count = graph_.tensors.size();
  return index_of(id) < old_count ? graph_.tensor(id) : added_[index_of(id) - old_count];
}

const Tensor* Rewriter::constant(TensorId id) const noexcept {
  return id == TensorId::none ? nullptr : tensor(id).constant.get();
}

TensorId Rewriter::add_tensor(TensorDef tensor) {
  added_.push_back(std::move(tensor));
  return static_cast<TensorId>(graph_.tensors.size() + added_.size() - 1);
}

TensorId Rewriter::add_integers(std::span<const int64_t> values,
                                const std::optional<Shape>& shape) {
  auto list =
      std::make_shared<Tensor>(TensorInfo{DType::int32, shape.value_or(Shape{std::ssize(values)})});
  std::ranges::transform(values, list->mutable_values<int32_t>().begin(),
                         [](int64_t value) { return static_cast<int32_t>(value); });
  return add_tensor({.info = list->info(), .constant = list});
}

TensorId Rewriter::derive(std::vector<int64_t> method, std::span<const TensorId> sources,
                          const std::function<Tensor()>& make) {
  std::vector<const Tensor*> addresses;
  std::vector<std::shared_ptr<const Tensor>> owners;
  for (const TensorId id : sources) {
    addresses.push_back(constant(id));
    if (id != TensorId::none) owners.push_back(tensor(id).constant);
  }
  std::weak_ptr<const Tensor>& entry = derived_[{std::move(method), std::move(addresses)}];
  std::shared_ptr<const Tensor> value = entry.lock();
  if (!value) {
    check_interrupt();
    const auto made = std::make_shared<const Derived>(Derived{make(), std::move(owners)});
    value = {made, &made->value};
    entry = value;
  }
  return add_tensor({.info = value->info(), .constant = value});
}

TensorId Rewriter::transpose_constant(TensorId source, const Shape& stored, const Index& axes,
                                      const TensorInfo& result) {
  std::vector<int64_t> method{kTransposed, stored.rank()};
  for (const Index& part : {stored.extents(), axes, result.shape.extents()}) {
    method.insert(method.end(), part.begin(), part.end());
  }
  return derive(std::move(method), {&source, 1}, [&] {
    const Index strides = stored.strides();
    std::array<ops::movement::CopyAxis, kMaxRank> loops;
    int64_t step = 1;
    for (int i = axes.rank(); i-- > 0;) {
      const auto axis = static_cast<int>(axes[i]);
      loops[i] = {stored[axis], step, strides[axis]};
      step *= stored[axis];
    }
    Tensor value(result);
    ops::movement::copy_strided(value.mutable_bytes().data(), constant(source)->bytes().data(),
                                loops, result.dtype);
    return value;
  });
}

Tensor Rewriter::evaluate(const Node& node, std::span<const Tensor* const> inputs) const {
  return std::move(evaluate_node(graph_, node, inputs).front());
}

void Rewriter::set_original(TensorId id, TensorId original, const Index& axes) {
  originals_.try_emplace(id, original, axes);
}

void Rewriter::emit(const Node& old, Node node) {
  node.source_op = old.source_op;
  if (node.fused_ops.empty()) node.fused_ops = old.fused_ops;
  replacements_[&old].push_back(std::move(node));
}

void Rewriter::merge(std::span<const Node* const> nodes, Op op, std::vector<TensorId> inputs) {
  const Node& last = *nodes.back();
  std::vector<int> absorbed;
  for (const Node* node : nodes) {
    absorbed.insert(absorbed.end(), node->fused_ops.begin(), node->fused_ops.end());
    if (node->source_op != last.source_op) absorbed.push_back(node->source_op);
  }
  std::ranges::sort(absorbed);
  absorbed.erase(std::unique(absorbed.begin(), absorbed.end()), absorbed.end());
  emit(last, {std::move(op), std::move(inputs), last.outputs, 0, std::move(absorbed)});
}

Graph Rewriter::result() {
  Graph graph{graph_.name, graph_.tensors, {}, graph_.inputs, graph_.outputs, graph_.operators};
  std::ranges::move(added_, std::back_inserter(graph.tensors));
  for (const auto& [id, original] : originals_) {
    graph.tensor(id).original = original.first;
    graph.tensor(id).original_axes.assign(original.second.begin(), original.second.end());
  }
  for (const Node& node : graph_.nodes) {
    if (const auto found = replacements_.find(&node); found != replacements_.end()) {
      std::ranges::move(found->second, std::back_inserter(graph.nodes));
    } else {
      graph.nodes.push_back(node);
    }
  }
  return graph;
}

}  // namespace ferrule::passes

#include "passes/rewriter.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "graph/run_node.h"
#include "graph/symbolic/shape_program.h"
#include "graph/symbolic/shape_values.h"
#include "ops/movement/common.h"
#include "ops/movement/reshape.h"
#include "passes/fold_constants.h"
#include "tensor/convert.h"

namespace ferrule::passes {
Rewriter::Rewriter(Graph& graph, const std::set<int>& apart, DerivedConstants& derived)
    : graph_(graph),
      apart_(apart),
      derived_(derived),
      producers_(graph.tensors.size()),
      readers_(graph.tensors.size()) {
  LiveNodes live(graph);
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
  return node == nullptr || apart_.contains(node->source_op) ? nullptr : node;
}

const Node* Rewriter::sole_reader(TensorId id) const noexcept {
  return is_private(id) ? readers_[index_of(id)] : nullptr;
}

bool Rewriter::is_private(TensorId id) const noexcept {
  const Node* producer = producers_[index_of(id)];
  const Node* reader = readers_[index_of(id)];
  if (uses_[index_of(id)] != 1 || producer == nullptr || reader == nullptr) return false;
  return producer->source_op == reader->source_op ||
         !(apart_.contains(producer->source_op) || apart_.contains(reader->source_op));
}

const TensorDef& Rewriter::tensor(TensorId id) const noexcept {
  const size_t old_count = graph_.tensors.size();
  return index_of(id) < old_count ? graph_.tensor(id) : added_[index_of(id) - old_count];
}

ConstantValue Rewriter::constant(TensorId id) const noexcept {
  return id == TensorId::none ? nullptr : tensor(id).constant;
}

std::optional<std::vector<Dim>> Rewriter::integers(TensorId id) const {
  const Node* node = index_of(id) < producers_.size() ? producers_[index_of(id)] : nullptr;
  if (node != nullptr && node->op.is<ops::ShapeValues>())
    return node->op.get<ops::ShapeValues>().elements;
  if (!constant(id)) return {};
  const Tensor wide = convert(*constant(id), DType::int64);
  return std::vector<Dim>(wide.values<int64_t>().begin(), wide.values<int64_t>().end());
}

TensorId Rewriter::add_tensor(TensorDef tensor, const Dims& dims) {
  added_.emplace_back(std::move(tensor)).set_dims(dims);
  return static_cast<TensorId>(graph_.tensors.size() + added_.size() - 1);
}

TensorId Rewriter::add_tensor_like(TensorId model, const Dims& dims) {
  return add_tensor({tensor(model).name, info(model)}, dims);
}

TensorId Rewriter::add_constant(const ConstantValue& value) {
  return add_tensor({.info = value.info(), .constant = value}, value.info().shape);
}

TensorId Rewriter::add_integers(std::span<const int64_t> values,
                                const std::optional<Shape>& shape) {
  const Tensor wide = Tensor::from_values(shape.value_or(Shape{std::ssize(values)}), values);
  return add_constant(std::make_shared<const Tensor>(convert(wide, DType::int32)));
}

TensorId Rewriter::add_integers(const Node& reader, std::span<const Dim> values, DType dtype,
                                const std::optional<Shape>& shape) {
  const TensorInfo list{dtype, shape.value_or(Shape{std::ssize(values)})};
  if (std::ranges::all_of(values, &Dim::is_constant)) {
    auto constant = std::make_shared<Tensor>(list);
    store_elements(values, {}, dtype, constant->mutable_bytes().data());
    return add_constant(std::move(constant));
  }
  const TensorId id = add_tensor({.info = list}, list.shape);
  emit(reader, {ops::ShapeValues{{values.begin(), values.end()}}, {}, {id}});
  return id;
}

TensorId Rewriter::derive(std::string method, TensorInfo info, std::span<const TensorId> sources,
                          ConstantValue::Compute compute) {
  std::vector<ConstantValue> values;
  for (const TensorId id : sources) values.push_back(constant(id));
  return add_constant(
      derived_.derive(std::move(method), std::move(info), std::move(values), std::move(compute)));
}

TensorId Rewriter::transpose_constant(TensorId source, const Shape& stored, const Index& axes,
                                      const TensorInfo& result) {
  const std::string method = fmt::format("transposed {} {}", to_string(stored), to_string(axes));
  return derive(method, result, {&source, 1}, [=](std::span<const Tensor* const> sources) {
    const Index strides = stored.strides();
    std::array<ops::movement::CopyAxis, kMaxRank> loops;
    int64_t step = 1;
    for (int i = axes.rank(); i-- > 0;) {
      const auto axis = static_cast<int>(axes[i]);
      loops[i] = {stored[axis], step, strides[axis]};
      step *= stored[axis];
    }
    Tensor value(result);
    ops::movement::copy_strided(value.mutable_bytes().data(), sources[0]->bytes().data(), loops,
                                result.dtype);
    return value;
  });
}

TensorId Rewriter::fold(const Node& node) {
  return add_constant(fold_node(graph_, node, 0, derived_));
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

void Rewriter::apply() && {
  std::ranges::move(added_, std::back_inserter(graph_.tensors));
  for (const auto& [id, original] : originals_) {
    graph_.tensor(id).original = original.first;
    graph_.tensor(id).original_axes.assign(original.second.begin(), original.second.end());
  }
  if (replacements_.empty()) return;
  std::vector<Node> nodes;
  for (Node& node : graph_.nodes) {
    if (const auto found = replacements_.find(&node); found != replacements_.end()) {
      std::ranges::move(found->second, std::back_inserter(nodes));
    } else {
      nodes.push_back(std::move(node));
    }
  }
  graph_.nodes = std::move(nodes);
}

Op reshape_to(const Dims& dims) {
  const Shape shape = dims.example();
  return ops::Reshape{std::vector(shape.begin(), shape.end())};
}

}  // namespace ferrule::passes

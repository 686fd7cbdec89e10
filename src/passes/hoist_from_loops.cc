#include "passes/hoist_from_loops.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/interrupt.h"
#include "graph/calls.h"
#include "graph/shape_inference.h"
#include "graph/validate.h"
#include "ops/control/subgraphs.h"
#include "ops/linear/matmul.h"
#include "ops/movement/gather.h"
#include "ops/movement/reshape.h"
#include "ops/quantization/convert.h"

namespace ferrule {
namespace {

/// A tensor for a result that the file does not have. Each plan infers its shape.
TensorId add_like(Graph& graph, const TensorDef& model) {
  graph.tensors.push_back({.name = model.name,
                           .info = model.info,
                           .free_axes = (1U << model.info.shape.rank()) - 1,
                           .constant = model.constant});
  return static_cast<TensorId>(graph.tensors.size() - 1);
}

/// What a loop's body computes the same in every iteration.
class BodyAnalysis {
 public:
  BodyAnalysis(const Module& module, const Graph& body)
      : body_(body),
        has_fixed_dimensions_(has_fixed_input_dimensions(module)),
        producers_(body.tensors.size()),
        is_invariant_(body.tensors.size()) {
    for (const Node& node : body.nodes) {
      for (const TensorId id : node.outputs) producers_[index_of(id)] = &node;
    }
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      is_invariant_[index_of(body.inputs[i])] = original(body.outputs[i]) == body.inputs[i];
    }
    for (const Node& node : body.nodes) {
      if (node.op.needs_host() || !are_invariant(node.inputs)) continue;
      for (const TensorId id : node.outputs) is_invariant_[index_of(id)] = true;
    }
  }

  const Node* producer(TensorId id) const noexcept { return producers_[index_of(id)]; }
  bool are_invariant(std::span<const TensorId> ids) const {
    return std::ranges::all_of(ids, [this](TensorId id) {
      return id == TensorId::none || body_.tensor(id).constant || is_invariant_[index_of(id)];
    });
  }

 private:
  /// The tensor of which `id` is a copy, as an Identity operator makes it.
  TensorId original(TensorId id) const {
    while (producer(id) != nullptr && is_identity(*producer(id))) id = producer(id)->inputs[0];
    return id;
  }

  bool is_identity(const Node& node) const {
    if (!node.op.is<ops::Reshape>()) return false;
    const TensorDef& input = body_.tensor(node.inputs[0]);
    if (const auto& shape = node.op.get<ops::Reshape>().shape) {
      return has_fixed_dimensions_ && input.free_axes == 0 &&
             std::ranges::equal(*shape, input.info.shape);
    }
    const Node* measure = producer(node.inputs[1]);
    return measure != nullptr && measure->op.is<ops::ShapeOf>() &&
           !measure->op.get<ops::ShapeOf>().rank_only && measure->inputs[0] == node.inputs[0];
  }

  const Graph& body_;
  bool has_fixed_dimensions_;
  /// Both by TensorId.
  std::vector<const Node*> producers_;
  std::vector<bool> is_invariant_;
};

/// A loop, with copies of its subgraphs to edit.
struct Loop {
  Node node;
  Graph condition;
  Graph body;
};

/// Turns input `position` of a subgraph into a constant.
void replace_input(Graph& graph, size_t position, const TensorDef& weight) {
  const TensorId id = graph.inputs[position];
  graph.inputs.erase(graph.inputs.begin() + static_cast<ptrdiff_t>(position));
  graph.tensor(id) = {.name = graph.tensor(id).name,
                      .info = weight.info,
                      .constant = weight.constant,
                      .source_id = graph.tensor(id).source_id};
  // The shapes of its readers' results are stale, so only a plan may fold them.
  for (const Node& node : graph.nodes) {
    if (std::ranges::count(node.inputs, id) == 0) continue;
    for (const TensorId result : node.outputs) graph.tensor(result).dynamic = true;
  }
}

/// Makes constants of the weights that the loop only passes on, so that they can be packed. Appends
/// to `nodes` what gives the loop's outputs for them, and returns whether there were any.
bool sink_weights(const Module& module, Graph& caller, Loop& loop, std::vector<Node>& nodes) {
  constexpr size_t kMostWeights = 256;
  const BodyAnalysis analysis(module, loop.body);
  std::vector<size_t> positions;
  for (size_t i = loop.node.inputs.size(); i-- > 0 && positions.size() < kMostWeights;) {
    const TensorDef& given = caller.tensor(loop.node.inputs[i]);
    if (given.constant && !is_small(given.info) && given.info.dtype != DType::complex64 &&
        given.info.quantization == loop.body.info(loop.body.inputs[i]).quantization &&
        analysis.are_invariant(std::span(loop.body.inputs).subspan(i, 1))) {
      positions.push_back(i);
    }
  }
  for (const size_t i : positions) {
    const TensorId weight = loop.node.inputs[i];
    replace_input(loop.condition, i, caller.tensor(weight));
    replace_input(loop.body, i, caller.tensor(weight));
    caller.tensor(loop.node.outputs[i]).dynamic = true;
    nodes.push_back({ops::Convert{}, {weight}, {loop.node.outputs[i]}, loop.node.source_op});
    for (auto* ids : {&loop.node.inputs, &loop.node.outputs, &loop.body.outputs})
      ids->erase(ids->begin() + static_cast<ptrdiff_t>(i));
  }
  return !positions.empty();
}

/// Rewrites one loop. The loop carries each hoisted result as one more value that never changes.
class LoopHoister {
 public:
  /// It appends the nodes that run before the loop to `before`.
  LoopHoister(const Module& module, Graph& caller, Loop& loop, std::vector<Node>& before)
      : caller_(caller),
        loop_(loop.node),
        old_body_(loop.body),
        analysis_(module, old_body_),
        condition_(loop.condition),
        body_(loop.body),
        before_(before) {
    for (size_t i = 0; i < loop_.inputs.size(); ++i) outer_[old_body_.inputs[i]] = loop_.inputs[i];
  }

  /// Returns whether it found anything to hoist.
  bool run() {
    const size_t count = before_.size();
    body_.nodes.clear();
    for (const Node& node : old_body_.nodes) {
      if (!is_float_product(node) || !hoist(node)) body_.nodes.push_back(node);
    }
    return before_.size() > count;
  }

 private:
  bool is_float_product(const Node& node) const {
    const auto is_float32 = [&](TensorId id) {
      return id == TensorId::none || old_body_.info(id).dtype == DType::float32;
    };
    return node.op.is<ops::FullyConnected, ops::BatchMatMul>() &&
           std::ranges::all_of(node.inputs, is_float32) &&
           analysis_.are_invariant(std::span(node.inputs).subspan(1));
  }

  bool hoist(const Node& product) {
    if (!analysis_.are_invariant(product.inputs)) return hoist_rows(product);
    const TensorId carried = carry(outer(product.outputs[0]));
    const TensorId shape = add_like(body_, {.info = {DType::int64, {rank_of(carried)}}});
    body_.nodes.push_back({ops::ShapeOf{}, {carried}, {shape}, product.source_op});
    body_.nodes.push_back({ops::Reshape{}, {carried, shape}, product.outputs, product.source_op});
    return true;
  }

  /// Turns product(gather(x, i)) into gather(product(x), i), with or without a squeeze between.
  bool hoist_rows(const Node& product) {
    const Node* squeeze = analysis_.producer(product.inputs[0]);
    if (squeeze == nullptr) return false;
    const Node* gather = squeezes_first_axis(*squeeze) ? analysis_.producer(squeeze->inputs[0])
                                                       : std::exchange(squeeze, nullptr);
    if (gather == nullptr || !picks_time_step(*gather) || !works_by_row(product, gather->inputs[0]))
      return false;

    Node whole = product;
    whole.inputs[0] = gather->inputs[0];
    if (const auto* layer = product.op.as<ops::FullyConnected>()) {
      ops::FullyConnected with_axes = *layer;
      with_axes.keep_dims = true;
      whole.op = with_axes;
    }
    const TensorId all_rows = copy_out(std::move(whole)).outputs[0];
    Index extents = old_body_.info(gather->inputs[0]).shape.extents();
    extents[extents.rank() - 1] = old_body_.info(product.outputs[0]).shape.back();
    caller_.tensor(all_rows).info.shape = Shape(extents);

    const TensorId picked =
        squeeze == nullptr ? product.outputs[0] : add_like(body_, body_.tensor(gather->outputs[0]));
    body_.nodes.push_back(
        {gather->op, {carry(all_rows), gather->inputs[1]}, {picked}, product.source_op});
    if (squeeze != nullptr)
      body_.nodes.push_back({squeeze->op, {picked}, product.outputs, product.source_op});
    return true;
  }

  static bool squeezes_first_axis(const Node& node) {
    const auto* squeeze = node.op.as<ops::Squeeze>();
    return squeeze != nullptr && squeeze->axes == std::vector<int64_t>{0};
  }

  /// A constant is left alone: it is an embedding table, of which a loop reads few rows.
  bool picks_time_step(const Node& node) const {
    const auto* gather = node.op.as<ops::Gather>();
    return gather != nullptr && gather->axis == 0 && gather->batch_dims == 0 &&
           analysis_.are_invariant(std::span(node.inputs).first(1)) &&
           !old_body_.tensor(node.inputs[0]).constant;
  }

  /// Whether the product maps each run along the last axis of `rows` to one of its result.
  bool works_by_row(const Node& product, TensorId rows) const {
    const Shape& weights = old_body_.info(product.inputs[1]).shape;
    const int rank = old_body_.info(product.inputs[0]).shape.rank();
    const TensorDef& given = outer_.contains(rows) ? caller_.tensor(outer_.at(rows))  //
                                                   : old_body_.tensor(rows);
    if (weights.rank() != 2 || given.info.shape.rank() < 2 || rank < 2) return false;
    if (const auto* layer = product.op.as<ops::FullyConnected>())
      return layer->keep_dims || (rank == 2 && given.info.shape.back() == weights[1]);
    return !product.op.get<ops::BatchMatMul>().transpose_left;
  }

  int rank_of(TensorId id) const noexcept { return body_.info(id).shape.rank(); }

  /// The caller's tensor with the value of an invariant one.
  TensorId outer(TensorId wanted) {
    // An explicit stack in place of recursion, since a chain can be as long as the file.
    for (std::vector<TensorId> pending = {wanted}; !pending.empty();) {
      const TensorId id = pending.back();
      if (id == TensorId::none || outer_.contains(id)) {
        pending.pop_back();
      } else if (old_body_.tensor(id).constant) {
        outer_[id] = add_like(caller_, old_body_.tensor(id));
      } else if (const Node& node = *analysis_.producer(id); !push_missing(node, pending)) {
        const std::vector<TensorId> results = copy_out(node).outputs;
        for (size_t i = 0; i < results.size(); ++i) outer_[node.outputs[i]] = results[i];
      }
    }
    return wanted == TensorId::none ? wanted : outer_.at(wanted);
  }

  bool push_missing(const Node& node, std::vector<TensorId>& pending) const {
    const size_t before = pending.size();
    std::ranges::copy_if(node.inputs, std::back_inserter(pending), [this](TensorId id) {
      return id != TensorId::none && !outer_.contains(id);
    });
    return pending.size() > before;
  }

  /// Runs a node with invariant inputs before the loop, as a part of the loop's operator.
  const Node& copy_out(Node node) {
    for (TensorId& id : node.inputs) id = outer(id);
    for (TensorId& id : node.outputs) {
      id = add_like(caller_, old_body_.tensor(id));
      caller_.tensor(id).dynamic = true;  // Its shape is a guess, so only a plan may fold it.
    }
    node.source_op = loop_.source_op;
    return before_.emplace_back(std::move(node));
  }

  /// Passes a tensor of the caller through the loop, and returns the body's input for it.
  TensorId carry(TensorId given) {
    const TensorDef model = caller_.tensor(given);
    const auto position = std::ssize(loop_.inputs);
    loop_.inputs.push_back(given);
    loop_.outputs.insert(loop_.outputs.begin() + position, add_like(caller_, model));
    condition_.inputs.push_back(add_like(condition_, model));
    body_.inputs.push_back(add_like(body_, model));
    body_.outputs.insert(body_.outputs.begin() + position, body_.inputs.back());
    return body_.inputs.back();
  }

  Graph& caller_;
  Node& loop_;
  const Graph old_body_;
  BodyAnalysis analysis_;
  Graph& condition_;
  Graph& body_;
  std::vector<Node>& before_;
  /// For invariant tensors of the body, the caller's tensors with their values.
  std::map<TensorId, TensorId> outer_;
};

bool has_loop(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [](const Node& node) { return node.op.is<ops::While>(); });
}

size_t add_copy(HoistedModule& result, size_t original, Graph graph) {
  result.origins.push_back(original);
  result.module.graphs.push_back(std::move(graph));
  return result.origins.size() - 1;
}

/// Appends what replaces the loop `node` to the nodes of `caller`.
void rewrite_loop(const Node& node, Graph& caller, HoistedModule& result) {
  ops::While op = node.op.get<ops::While>();
  Loop loop{node, result.module.graphs[op.condition_graph], result.module.graphs[op.body_graph]};
  const bool has_weights = sink_weights(result.module, caller, loop, caller.nodes);
  if (LoopHoister(result.module, caller, loop, caller.nodes).run() || has_weights) {
    op.condition_graph = add_copy(result, op.condition_graph, std::move(loop.condition));
    op.body_graph = add_copy(result, op.body_graph, std::move(loop.body));
    loop.node.op = std::move(op);
  }
  caller.nodes.push_back(std::move(loop.node));
}

/// `caller` with its loops rewritten. `budget` is how many more tensors may be copied.
Graph hoist_in(Graph caller, HoistedModule& result, int64_t& budget) {
  const auto can_copy = [&](const Node& loop) {
    for (const size_t number : called_graphs(loop))
      budget -= std::ssize(result.module.graphs[number].tensors);
    return budget >= 0;
  };
  for (const Node& node : std::exchange(caller.nodes, {})) {
    check_interrupt();
    if (node.op.is<ops::While>() && can_copy(node)) {
      rewrite_loop(node, caller, result);
    } else {
      caller.nodes.push_back(node);
    }
  }
  return caller;
}

}  // namespace

std::optional<HoistedModule> hoist_from_loops(const Module& module) {
  if (std::ranges::none_of(module.graphs, has_loop)) return std::nullopt;
  HoistedModule result{module};
  for (size_t i = 0; i < module.graphs.size(); ++i) result.origins.push_back(i);
  // Each loop gets its own copies of its subgraphs. Many loops may share one large body, so the
  // copies are limited to a multiple of the model's size.
  int64_t budget = 0;
  for (const Graph& graph : module.graphs) budget += 4 * std::ssize(graph.tensors);
  for (const size_t number : order_graphs(module)) {
    if (!has_loop(module.graphs[number])) continue;
    Graph caller = hoist_in(module.graphs[number], result, budget);
    result.module.graphs[number] = std::move(caller);
  }
  if (result.origins.size() == module.graphs.size()) return std::nullopt;
  return result;
}

}  // namespace ferrule

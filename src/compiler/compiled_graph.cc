#include "compiler/compiled_graph.h"

#include <algorithm>
#include <utility>

#include "graph/run_node.h"
#include "ops/movement/reshape.h"
#include "ops/quantization/explicit_scales.h"

namespace ferrule {

CompiledGraph::CompiledGraph(std::shared_ptr<const Graph> folded,
                             std::shared_ptr<const Graph> declared, PlanRequest request,
                             RoutingState routing)
    : graph_(std::move(folded)),
      declared_(std::move(declared)),
      request_(std::move(request)),
      routing_(std::move(routing)),
      uses_(graph_->tensors.size()) {
  const auto keep = [this](std::span<const TensorId> ids) {
    for (const TensorId id : ids) {
      if (id != TensorId::none) uses_[index_of(id)].outlives_run = true;
    }
  };
  keep(graph_->outputs);
  keep(request_.keep);
  for (const SourceOperator& later :
       std::span(graph_->operators).subspan(static_cast<size_t>(request_.end))) {
    keep(later.inputs);
  }
  choose_nodes();
  record_uses();
  for (const TensorId id : graph_->outputs)
    constant_outputs_.push_back(graph_->tensor(id).constant.load());
}

void CompiledGraph::choose_nodes() {
  std::vector<bool> is_read(uses_.size());
  const auto is_needed = [&](TensorId id) { return is_read[index_of(id)] || use(id).outlives_run; };
  for (size_t i = graph_->nodes.size(); i-- > 0;) {
    const Node& node = graph_->nodes[i];
    if (node.source_op < request_.begin || node.source_op >= request_.end) continue;
    // A node that needs a host may assign variables, so it runs even with unread outputs.
    if (!node.op.needs_host() && std::ranges::none_of(node.outputs, is_needed)) continue;
    nodes_.push_back(static_cast<NodeId>(i));
    for (const TensorId id : node.inputs) {
      if (id != TensorId::none) is_read[index_of(id)] = true;
    }
  }
  std::ranges::reverse(nodes_);
}

void CompiledGraph::record_uses() {
  const auto is_variable = [&](TensorId id) { return is_computed(*graph_, id); };
  const auto follows_shapes = [&](TensorId id) {
    return !is_variable(id) || use(id).follows_shapes;
  };
  for (size_t position = 0; position < nodes_.size(); ++position) {
    const Node& node = graph_->node(nodes_[position]);
    const bool reads_values = !node.op.is<ops::ShapeOf>();
    for (const TensorId id : node.inputs) {
      if (!is_variable(id)) continue;
      uses_[index_of(id)].read_until = position + 1;
      if (use(id).producer == NodeId::none) (reads_values ? inputs_ : measured_).push_back(id);
    }
    for (const TensorId id : node.outputs) {
      Use& result = uses_[index_of(id)];
      result.producer = nodes_[position];
      result.follows_shapes = !reads_values || (!node.op.needs_host() &&
                                                std::ranges::all_of(node.inputs, follows_shapes));
      result.is_expanded_weight =
          node.op.is<ops::ExpandWeights>() && std::ranges::none_of(node.inputs, is_variable);
      if (result.outlives_run) outputs_.push_back(id);
    }
  }
  for (std::vector<TensorId>* ids : {&inputs_, &measured_}) {
    std::ranges::sort(*ids);
    ids->erase(std::unique(ids->begin(), ids->end()), ids->end());
  }
}

std::shared_ptr<const Plan> CompiledGraph::find_plan(Stage stage, const ViewTensor& view) const {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<const Plan>> variants = variants_[stage];
  lock.unlock();
  std::vector<InputView> views;
  for (const std::shared_ptr<const Plan>& plan : variants) {
    view_inputs(*plan, view, views);
    if (ShapeBinding(*plan->links.shapes).bind(views) != ShapeBinding::Outcome::misfit) return plan;
  }
  return nullptr;
}

void CompiledGraph::add_plan(Stage stage, std::shared_ptr<const Plan> plan) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<const Plan>>& variants = variants_[stage];
  variants.insert(variants.begin(), std::move(plan));
  if (variants.size() > kMostVariants) variants.pop_back();
}

std::shared_ptr<const CompiledGraph> RecentRequests::get(
    const PlanRequest& request,
    const std::function<std::shared_ptr<const CompiledGraph>()>& compile) {
  constexpr size_t kMostEntries = 16;
  std::unique_lock lock(mutex_);
  if (const auto found = std::ranges::find(entries_, request, &CompiledGraph::request);
      found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return *found;
  }
  lock.unlock();
  std::shared_ptr<const CompiledGraph> compiled = compile();
  lock.lock();
  entries_.push_front(compiled);
  if (entries_.size() > kMostEntries) entries_.pop_back();
  return compiled;
}

}  // namespace ferrule

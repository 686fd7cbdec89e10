#include "compiler/stage_graph.h"

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/interrupt.h"
#include "graph/calls.h"
#include "graph/symbolic/symbolic_inference.h"
#include "graph/validate.h"

namespace ferrule {
namespace {

class StageCutter {
 public:
  StageCutter(const Module& module, const CompiledGraph& base, Stage stage, const ViewTensor& view,
              const StageOptions& options)
      : base_(base),
        stage_(stage),
        view_(view),
        options_(options),
        calls_(module),
        inference_(result_.graph, calls_) {
    result_.graph.whole = base.shared_graph();
    if (!options.keeps_ids) return;
    result_.graph.tensors = base.graph().tensors;
    result_.graph.operators = base.graph().operators;
  }

  StageGraph cut() && {
    size_t end = stage_.start;
    while (end < base_.nodes().size() && add_node(base_.graph().node(base_.nodes()[end]))) ++end;
    if (end < base_.nodes().size()) result_.links.next = Stage{end, true};
    find_outputs(end);
    result_.links.shapes = std::move(inference_).finish(options_.simplifies);
    // A weight that an earlier stage expanded too has come in where it is first read.
    std::ranges::stable_sort(graph().nodes, {}, &Node::source_op);
    return std::move(result_);
  }

 private:
  Graph& graph() noexcept { return result_.graph; }

  TensorId add_tensor(TensorId base_id) {
    if (options_.keeps_ids) return ids_[base_id] = base_id;
    result_.links.base_ids.push_back(base_id);
    graph().tensors.push_back(base_.graph().tensor(base_id));
    return ids_[base_id] = static_cast<TensorId>(graph().tensors.size() - 1);
  }

  /// False if the stage ends before the node.
  bool add_node(Node node) {
    check_interrupt();
    for (TensorId& id : node.inputs) id = operand(id);
    for (TensorId& id : node.outputs) id = add_tensor(id);
    try {
      if (!inference_.visit(node)) return false;
    } catch (const Error& error) {
      result_.has_misfit = options_.ends_at_misfit && error.code() != ErrorCode::cancelled;
      if (result_.has_misfit) return false;
      throw misfit_error(graph(), node, error);
    }
    graph().nodes.push_back(std::move(node));
    return true;
  }

  TensorId operand(TensorId base_id) {
    if (base_id == TensorId::none) return base_id;
    if (const auto found = ids_.find(base_id); found != ids_.end()) return found->second;
    if (base_.graph().tensor(base_id).constant) return add_tensor(base_id);
    if (const CompiledGraph::Use& use = base_.use(base_id); use.is_expanded_weight) {
      add_node(base_.graph().node(use.producer));
      return ids_.at(base_id);
    }
    return add_input(base_id);
  }

  /// A dimension is a symbol if it can change, or if the caller has changed it. The file decides
  /// that together with the shape, so that no call fits two variants.
  TensorId add_input(TensorId base_id) {
    const TensorId id = add_tensor(base_id);
    const InputView given = view_(base_id);
    const TensorDef& declared = base_.declared().tensor(base_id);
    TensorDef& tensor = graph().tensor(id);
    tensor.info.shape = *given.shape;
    check_input(graph(), id);
    const int rank = given.shape->rank();
    const bool is_free =
        std::exchange(tensor.dynamic, false) ||
        (options_.has_symbols && (declared.dynamic || declared.info.shape.rank() != rank));
    uint32_t changed = 0;
    for (int axis = 0; options_.has_symbols && !is_free && axis < rank; ++axis) {
      if ((*given.shape)[axis] != declared.info.shape[axis]) changed |= 1U << axis;
    }
    const uint32_t free_axes = is_free ? ~0U : (options_.has_symbols ? declared.free_axes : 0);
    const Tensor* value = nullptr;
    if (stage_.sees_values) {
      value =
          &values_.emplace_back(Tensor::borrow(tensor.info, {given.data, tensor.info.byte_size()}));
    }
    const bool holds_dimensions = value != nullptr && base_.use(base_id).follows_shapes &&
                                  is_small(tensor.info) && tensor.info.shape.rank() <= 1 &&
                                  !is_float(tensor.info.dtype);
    inference_.add_input(id, holds_dimensions ? 0 : free_axes | changed, value);
    if (holds_dimensions) inference_.track_elements(id);
    if (declared.type) join_named_axes(tensor.dims(), declared.type->axis_names);
    for (int axis = 0; axis < rank; ++axis) {
      if (((changed & ~free_axes) >> axis & 1U) != 0)
        guard_equal(tensor.dims()[axis], declared.info.shape[axis]);
    }
    return id;
  }

  /// Inputs whose axes have one name usually agree in them. With one symbol for all, a decoder's
  /// layers share their shape checks, and binding has far less to do.
  void join_named_axes(const Dims& dims, const std::vector<std::string>& names) {
    for (int axis = 0; dims.rank() == std::ssize(names) && axis < dims.rank(); ++axis) {
      const std::string& name = names[static_cast<size_t>(axis)];
      if (name.empty() || dims[axis].is_constant()) continue;
      guard_equal(dims[axis], named_axes_.try_emplace({name, axis}, dims[axis]).first->second);
    }
  }

  void find_outputs(size_t end) {
    for (const NodeId id : base_.nodes().subspan(stage_.start, end - stage_.start)) {
      for (const TensorId result : base_.graph().node(id).outputs) {
        const CompiledGraph::Use& use = base_.use(result);
        if (use.outlives_run || (use.read_until > end && !use.is_expanded_weight)) {
          graph().outputs.push_back(ids_.at(result));
        }
      }
    }
    for (const TensorId id : graph().inputs) {
      const TensorId base_id = result_.links.base_id(id);
      const CompiledGraph::Use& use = base_.use(base_id);
      if (use.producer != NodeId::none && !use.outlives_run && use.read_until <= end) {
        result_.links.expiring.push_back(base_id);
      }
    }
  }

  const CompiledGraph& base_;
  Stage stage_;
  const ViewTensor& view_;
  const StageOptions& options_;
  StageGraph result_;
  CallShapes calls_;
  SymbolicInference inference_;
  /// The stage's id for each tensor of the base graph that it has.
  std::unordered_map<TensorId, TensorId> ids_;
  /// The inputs' values in the example.
  std::deque<Tensor> values_;
  std::map<std::pair<std::string_view, int>, Dim> named_axes_;
};

}  // namespace

StageGraph cut_stage(const Module& module, const CompiledGraph& base, Stage stage,
                     const ViewTensor& view, const StageOptions& options) {
  return StageCutter(module, base, stage, view, options).cut();
}

}  // namespace ferrule

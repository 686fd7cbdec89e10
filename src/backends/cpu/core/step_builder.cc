#include "backends/cpu/core/step_builder.h"

#include "graph/run_node.h"
#include "ops/movement/common.h"
#include "ops/movement/transpose.h"
#include "tensor/convert.h"

namespace ferrule::cpu {

StepBuilder::StepBuilder(const Partition& partition, kernels::Isa isa, WeightCache& cache)
    : Target(isa, partition.workers), partition_(partition), cache_(cache) {
  if (!partition.fuse) return;
  for (const NodeId id : partition.nodes) {
    for (const TensorId input : node(id).inputs) {
      if (is_computed(graph(), input)) readers_[input].push_back(id);
    }
    for (const TensorId output : node(id).outputs) producers_[output] = id;
  }
}

TensorId StepBuilder::claim(Step& step, NodeId id) {
  claimed_.insert(id);
  step.nodes.push_back(id);
  return node(id).outputs[0];
}

std::span<const NodeId> StepBuilder::readers(TensorId tensor) const {
  const auto found = readers_.find(tensor);
  return found == readers_.end() ? std::span<const NodeId>() : found->second;
}

NodeId StepBuilder::sole_reader(TensorId tensor) const {
  const std::span<const NodeId> all = readers(tensor);
  return uses(tensor) == 1 && all.size() == 1 && !is_claimed(all[0]) ? all[0] : NodeId::none;
}

NodeId StepBuilder::private_producer(TensorId tensor) const {
  const auto found = producers_.find(tensor);
  const bool is_free = found != producers_.end() && !is_claimed(found->second);
  return is_free && uses(tensor) == 1 ? found->second : NodeId::none;
}

std::vector<int> permutation_of(const StepBuilder& builder, NodeId id) {
  if (builder.as<ops::Transpose>(id) == nullptr) return {};
  const Tensor* given = builder.constant(builder.node(id).inputs[1]);
  if (given == nullptr) return {};
  std::vector<int> axes;
  for (const double axis : stored_values(*given)) {
    const auto rank = static_cast<int>(given->element_count());
    axes.push_back(static_cast<int>(ops::movement::wrap_axis(static_cast<int64_t>(axis), rank)));
  }
  return axes;
}

size_t add_input(Step& step, TensorId tensor) {
  step.inputs.push_back(tensor);
  return step.inputs.size() - 1;
}

}  // namespace ferrule::cpu

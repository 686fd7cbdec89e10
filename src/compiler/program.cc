// The public Program class, which forwards to ProgramImpl.
#include <set>

#include "compiler/program_impl.h"
#include "compiler/specialize.h"
#include "ferrule/model.h"

namespace ferrule {

const std::vector<TensorSpec>& Program::inputs() const& noexcept { return impl_->inputs(); }
const std::vector<TensorSpec>& Program::outputs() const& noexcept { return impl_->outputs(); }
int Program::operator_count() const noexcept { return impl_->operator_count(); }
int Program::threads() const noexcept { return impl_->options().threads; }
std::string Program::isa() const { return std::string(impl_->backend().target()); }
size_t Program::arena_bytes() const {
  return impl_->main_plan().memory.arena_bytes + impl_->main_plan().device_arena_bytes;
}

Program Program::resized(const std::map<std::string, Shape>& shapes) const {
  return Program(std::make_shared<const ProgramImpl>(
      *impl_, input_shapes(impl_->source_graph(), impl_->compiler()->signature(), shapes)));
}

std::vector<int> Program::fallback_ops() const {
  std::vector<int> operators;
  for (const Fallback& fallback : impl_->fallbacks()) operators.push_back(fallback.op);
  return operators;
}

size_t Program::weight_bytes() const {
  const Plan& plan = impl_->main_plan();
  std::set<const void*> counted;
  size_t bytes = 0;
  const auto count = [&](const Graph& graph, std::span<const TensorId> ids) {
    for (const TensorId id : ids) {
      if (id == TensorId::none || !graph.tensor(id).constant) continue;
      if (counted.insert(graph.tensor(id).constant.identity()).second)
        bytes += graph.info(id).byte_size();
    }
  };
  for (const Step& step : plan.steps) {
    bytes += step.packed_bytes;
    count(*plan.graph, step.inputs);
  }
  if (!plan.links.next) return bytes;
  // Later stages are planned during a run, so their weights count as they are stored.
  const std::shared_ptr<const CompiledGraph> whole = impl_->whole();
  for (const NodeId id : whole->nodes().subspan(plan.links.next->start)) {
    count(whole->graph(), whole->graph().node(id).inputs);
  }
  return bytes;
}

}  // namespace ferrule

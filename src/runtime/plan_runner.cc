#include "runtime/plan_runner.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "graph/node_operands.h"

namespace ferrule {

void PlanRunner::bind(std::shared_ptr<const Plan> plan, Scheduler& scheduler,
                      const Locate& locate) {
  plan_ = nullptr;
  const auto region = [](size_t bytes) { return round_up(bytes + kReadSlack, kAlignment); };
  const size_t shared_offset = region(plan->arena_bytes);
  const size_t workers_offset = shared_offset + region(plan->shared_scratch_bytes);
  const size_t worker_stride = region(plan->worker_scratch_bytes);
  const size_t total = workers_offset + worker_stride * static_cast<size_t>(scheduler.workers());
  if (memory_.size() < total) {
    memory_ = {};  // First, so that the old and the new are never held together.
    memory_ = AlignedBuffer(total);
  }

  const auto address = [&](TensorId id) {
    const Placement& place = plan->placements[index_of(id)];
    std::byte* base = place.external == TensorId::none ? memory_.data() : locate(place.external);
    return base + place.offset;
  };
  const auto input_address = [&](TensorId id) -> const std::byte* {
    if (id == TensorId::none) return nullptr;
    const auto& constant = plan->graph->tensor(id).constant;
    return constant ? constant->bytes().data() : address(id);
  };
  input_addresses_.clear();
  output_addresses_.clear();
  for (const Step& step : plan->steps) {
    for (const TensorId id : step.inputs) input_addresses_.push_back(input_address(id));
    for (const TensorId id : step.outputs) output_addresses_.push_back(address(id));
  }

  contexts_.clear();
  std::span<const std::byte* const> inputs = input_addresses_;
  std::span<std::byte* const> outputs = output_addresses_;
  for (const Step& step : plan->steps) {
    contexts_.push_back({inputs.first(step.inputs.size()), outputs.first(step.outputs.size()),
                         &scheduler, memory_.data() + shared_offset,
                         memory_.data() + workers_offset, worker_stride});
    inputs = inputs.subspan(step.inputs.size());
    outputs = outputs.subspan(step.outputs.size());
  }
  plan_ = std::move(plan);
}

void PlanRunner::poison(std::byte value) noexcept {
  std::fill_n(memory_.data(), memory_.size(), value);
}

void PlanRunner::run(StepObserver* observer) const {
  for (size_t step = 0; step < contexts_.size(); ++step) {
    if (observer != nullptr) observer->before_step(step, contexts_[step]);
    run_step(step);
    if (observer != nullptr) observer->after_step(step, contexts_[step]);
  }
}

void PlanRunner::run_step(size_t step) const {
  const Status status = plan_->steps[step].kernel->run(contexts_[step]);
  if (status.ok()) return;
  const Graph& graph = *plan_->graph;
  throw data_error(graph, graph.node(plan_->steps[step].nodes.front()).source_op, status);
}

}  // namespace ferrule

#include "runtime/plan_runner.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/interrupt.h"
#include "graph/node_operands.h"
#include "runtime/execution_host.h"
#include "runtime/host_step.h"

namespace ferrule {

PlanRunner::PlanRunner(ExecutionHost* host) : host_(host) {}
PlanRunner::~PlanRunner() = default;

void PlanRunner::bind(std::shared_ptr<const Plan> plan, Scheduler& scheduler,
                      const Locate& locate) {
  host_steps_.clear();
  plan_ = nullptr;
  const auto region = [](size_t bytes) { return round_up(bytes + kReadSlack, kAlignment); };
  const size_t shared_offset = region(plan->arena_bytes);
  const size_t workers_offset = shared_offset + region(plan->shared_scratch_bytes);
  const size_t worker_stride = region(plan->worker_scratch_bytes);
  const size_t total = workers_offset + worker_stride * static_cast<size_t>(scheduler.workers());
  reserve(total);
  device_charge_.reset();
  if (host_ != nullptr) device_charge_ = host_->memory().charge(plan->device_arena_bytes);
  find_addresses(*plan);
  relocate(locate);
  make_host_steps(*plan);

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

void PlanRunner::reserve(size_t bytes) {
  if (memory_.size() >= bytes) return;
  memory_ = {};  // Freed first, so that the old and the new buffer are never held together.
  charge_.reset();
  if (host_ != nullptr) charge_ = host_->memory().charge(bytes);
  memory_ = AlignedBuffer(bytes);
}

void PlanRunner::find_addresses(const Plan& plan) {
  input_addresses_.clear();
  output_addresses_.clear();
  externals_.clear();
  const auto address = [&](TensorId id, bool is_output, size_t position) -> std::byte* {
    if (plan.graph->tensor(id).dynamic) return nullptr;
    const Placement& place = plan.placements[index_of(id)];
    if (place.external == TensorId::none) return memory_.data() + place.offset;
    externals_.push_back({place, is_output, position});
    return nullptr;
  };
  const auto input_address = [&](TensorId id) -> const std::byte* {
    if (id == TensorId::none) return nullptr;
    if (plan.graph->tensor(id).constant) return plan.constants.at(id)->bytes().data();
    return address(id, false, input_addresses_.size());
  };
  for (const Step& step : plan.steps) {
    for (const TensorId id : step.inputs) input_addresses_.push_back(input_address(id));
    for (const TensorId id : step.outputs) {
      output_addresses_.push_back(address(id, true, output_addresses_.size()));
    }
  }
}

void PlanRunner::relocate(const Locate& locate) {
  for (const auto& [place, is_output, position] : externals_) {
    std::byte* const address = locate(place.external) + place.offset;
    if (is_output) {
      output_addresses_[position] = address;
    } else {
      input_addresses_[position] = address;
    }
  }
}

void PlanRunner::make_host_steps(const Plan& plan) {
  dynamic_.clear();
  if (std::ranges::all_of(plan.steps, [](const Step& step) { return step.kernel != nullptr; }))
    return;
  const Graph& graph = *plan.graph;
  dynamic_.resize(graph.tensors.size());
  host_steps_.resize(plan.steps.size());
  std::vector<bool> needed_later(graph.tensors.size());
  for (const TensorId id : plan.outputs) needed_later[index_of(id)] = true;
  // Going backwards, the first step seen to use a dynamic tensor is its last user, and frees it.
  for (size_t i = plan.steps.size(); i-- > 0;) {
    const Step& step = plan.steps[i];
    if (step.kernel) continue;
    std::vector<TensorId> expiring;
    for (const auto* ids : {&step.inputs, &step.outputs}) {
      for (const TensorId id : *ids) {
        if (id == TensorId::none || !graph.tensor(id).dynamic || needed_later[index_of(id)])
          continue;
        needed_later[index_of(id)] = true;
        expiring.push_back(id);
      }
    }
    host_steps_[i] =
        std::make_unique<HostStep>(graph, graph.node(step.nodes[0]), std::move(expiring));
  }
}

void PlanRunner::poison(std::byte value) noexcept {
  std::fill_n(memory_.data(), memory_.size(), value);
}

void PlanRunner::run(StepObserver* observer) {
  for (size_t step = 0; step < contexts_.size(); ++step) {
    if (host_ != nullptr) host_->check_cancelled();
    contexts_[step].part_seconds =
        observer != nullptr ? observer->part_seconds(step) : std::span<double>();
    if (observer != nullptr) observer->before_step(step, contexts_[step]);
    run_step(step);
    if (observer != nullptr) observer->after_step(step, contexts_[step]);
  }
}

void PlanRunner::run_step(size_t step) {
  check_interrupt();
  if (!plan_->steps[step].kernel) return host_steps_[step]->run(*host_, contexts_[step], dynamic_);
  const Status status = plan_->steps[step].kernel->run(contexts_[step]);
  if (status.ok()) return;
  // A device's failure is not caused by an operator, so the error names none.
  if (status.code == ErrorCode::device) throw Error(status.code, status.problem);
  const Graph& graph = *plan_->graph;
  throw data_error(graph, graph.node(plan_->steps[step].nodes.front()).source_op, status);
}

}  // namespace ferrule

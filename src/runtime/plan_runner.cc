#include "runtime/plan_runner.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/arithmetic.h"
#include "base/interrupt.h"
#include "base/thread_pool.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "runtime/execution_host.h"
#include "runtime/host_step.h"

namespace ferrule {

PlanRunner::PlanRunner(Scheduler& scheduler, ExecutionHost* host)
    : scheduler_(scheduler), host_(host) {}
PlanRunner::~PlanRunner() = default;

const MemoryAccount* PlanRunner::account() const noexcept {
  return host_ != nullptr ? &host_->memory() : nullptr;
}

void PlanRunner::bind(std::shared_ptr<const Plan> plan, SymbolValues values) {
  const bool is_attached = std::exchange(is_bound_, false) && plan == plan_;
  if (!is_attached) attach(std::move(plan));
  values_ = values;
  const ScratchSize scratch = bind_kernels();
  if (host_ != nullptr && plan_->device_arena_bytes > 0) charge_device_memory();
  const auto region = [](size_t bytes) { return round_up(bytes + kReadSlack, kAlignment); };
  shared_offset_ = region(plan_->memory.stack(values_, block_offsets_));
  workers_offset_ = shared_offset_ + region(scratch.shared);
  worker_stride_ = region(scratch.worker);
  workspace_bytes_ = workers_offset_ + worker_stride_ * static_cast<size_t>(scheduler_.workers());
  for (size_t i = 0; i < cached_.size(); ++i) {
    roots_[block_offsets_.size() + i] =
        cached_[i].reserve(shapes().byte_size(plan_->cached[i]), account());
  }
  workspace_ = nullptr;
  is_cache_filled_ = false;
  is_bound_ = true;
}

/// Binding a step mostly waits for memory, since the last run's weights have flushed the caches.
/// All workers share that wait, which also has them awake for the first step.
ScratchSize PlanRunner::bind_kernels() {
  constexpr size_t kStepsPerTask = 16;
  struct Result {
    ScratchSize scratch;
    std::exception_ptr error;
  };
  std::vector<Result> results(kernels_.size() / kStepsPerTask + 1);
  parallel_for(scheduler_, results.size(), [&](size_t task, int /*worker*/) {
    const size_t end = std::min(kernels_.size(), (task + 1) * kStepsPerTask);
    try {
      for (size_t i = task * kStepsPerTask; i < end; ++i) {
        if (const Binder& binder = plan_->steps[i].bind) kernels_[i] = binder(shapes());
        if (kernels_[i]) results[task].scratch.include(kernels_[i]->scratch());
      }
    } catch (...) {
      results[task].error = std::current_exception();
    }
  });
  ScratchSize scratch;
  for (const Result& result : results) {
    if (result.error) std::rethrow_exception(result.error);
    scratch.include(result.scratch);
  }
  return scratch;
}

void PlanRunner::charge_device_memory() {
  size_t bytes = 0;
  for (const auto& kernel : kernels_) bytes += kernel ? kernel->device_bytes() : 0;
  device_charge_.reset();
  device_charge_ = host_->memory().charge(bytes);
}

/// Prepares all that does not depend on the shapes.
void PlanRunner::attach(std::shared_ptr<const Plan> plan) {
  kernels_.clear();
  host_steps_.clear();
  dynamic_.clear();
  cached_.clear();
  device_charge_.reset();
  plan_ = std::move(plan);
  for (const Step& step : plan_->steps) {
    kernels_.push_back(step.kernel);
    host_steps_.push_back(
        step.kernel ? nullptr
                    : std::make_unique<HostStep>(*plan_, plan_->graph->node(step.nodes[0])));
    if (!step.kernel) dynamic_.resize(plan_->graph->tensors.size());
  }
  cached_.resize(plan_->cached.size());
  first_output_ = plan_->cached.size() + plan_->inputs.size();
  block_offsets_.resize(plan_->memory.blocks.size());
  roots_.resize(block_offsets_.size() + plan_->memory.externals.size());
  list_operands();

  contexts_.clear();
  std::span<const std::byte* const> inputs = input_addresses_;
  std::span<std::byte* const> outputs = output_addresses_;
  for (const Step& step : plan_->steps) {
    contexts_.push_back(
        {inputs.first(step.inputs.size()), outputs.first(step.outputs.size()), &scheduler_});
    inputs = inputs.subspan(step.inputs.size());
    outputs = outputs.subspan(step.outputs.size());
  }
}

void PlanRunner::list_operands() {
  input_addresses_.clear();
  output_addresses_.clear();
  moving_operands_.clear();
  fixed_operands_.clear();
  const Graph& graph = *plan_->graph;
  const auto list = [&](TensorId id, bool is_output, size_t position) {
    if (!is_computed(graph, id) || graph.tensor(id).dynamic) return;
    const MemoryPlan::Placement& place = plan_->memory.placements[index_of(id)];
    const bool moves = place.root >= block_offsets_.size() + cached_.size();
    (moves ? moving_operands_ : fixed_operands_).push_back({place, is_output, position});
  };
  for (const Step& step : plan_->steps) {
    for (const TensorId id : step.inputs) {
      list(id, false, input_addresses_.size());
      const bool is_constant = id != TensorId::none && graph.tensor(id).constant;
      input_addresses_.push_back(is_constant ? plan_->constants.at(id)->bytes().data() : nullptr);
    }
    for (const TensorId id : step.outputs) {
      list(id, true, output_addresses_.size());
      output_addresses_.push_back(nullptr);
    }
  }
}

void PlanRunner::place(GrowingBuffer& workspace, const Locate& locate) {
  if (std::byte* const start = workspace.reserve(workspace_bytes_, account());
      start != workspace_) {
    workspace_ = start;
    for (size_t i = 0; i < block_offsets_.size(); ++i) roots_[i] = start + block_offsets_[i];
    find_addresses(fixed_operands_);
    for (StepContext& context : contexts_) {
      context.shared_scratch = start + shared_offset_;
      context.worker_scratch = start + workers_offset_;
      context.worker_scratch_stride = worker_stride_;
    }
  }
  const std::vector<TensorId>& externals = plan_->memory.externals;
  for (size_t i = cached_.size(); i < externals.size(); ++i) {
    roots_[block_offsets_.size() + i] = locate(externals[i], i >= first_output_);
  }
  find_addresses(moving_operands_);
}

void PlanRunner::find_addresses(std::span<const Operand> operands) noexcept {
  for (const auto& [place, is_output, position] : operands) {
    std::byte* const address = roots_[place.root] + values_[place.offset];
    if (is_output) {
      output_addresses_[position] = address;
    } else {
      input_addresses_[position] = address;
    }
  }
}

void PlanRunner::poison(std::byte value) noexcept {
  std::fill_n(workspace_, workspace_bytes_, value);
}

void PlanRunner::run(StepObserver* observer) {
  if (observer != nullptr) observer->before_plan(*plan_, shapes());
  // Steps on so few values take well under a microsecond, and would notice a look at the clock.
  constexpr size_t kTinyWorkspace = 32 << 10;
  const size_t steps_per_check = workspace_bytes_ < kTinyWorkspace ? 32 : 1;
  for (size_t step = 0; step < contexts_.size(); ++step) {
    if ((step & (steps_per_check - 1)) == 0) check_interrupt();
    if (is_cache_filled_ && plan_->follows_shapes[step]) continue;
    if (host_ != nullptr) host_->check_cancelled();
    contexts_[step].part_seconds =
        observer != nullptr ? observer->before_step(step) : std::span<double>();
    run_step(step);
    if (observer != nullptr) observer->after_step(step);
  }
  is_cache_filled_ = true;
}

void PlanRunner::run_step(size_t step) {
  if (!kernels_[step]) return host_steps_[step]->run(*host_, shapes(), contexts_[step], dynamic_);
  const Status status = run_kernel(plan_->steps[step], *kernels_[step], contexts_[step]);
  if (status.ok()) return;
  // A device's failure is not caused by an operator, so the error names none.
  if (status.code == ErrorCode::device) throw Error(status.code, status.problem);
  const Graph& graph = *plan_->graph;
  const int first = graph.node(plan_->steps[step].nodes.front()).source_op;
  throw data_error(graph, status.source_op < 0 ? first : status.source_op, status);
}

}  // namespace ferrule

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/memory_account.h"
#include "compiler/plan.h"
#include "ferrule/scheduler.h"
#include "ops/core/host.h"
#include "runtime/growing_buffer.h"

namespace ferrule {

/// Watches a run, for profiles. `step` is a position in Plan::steps.
class StepObserver {
 public:
  StepObserver() = default;
  StepObserver(const StepObserver&) = delete;
  StepObserver& operator=(const StepObserver&) = delete;
  virtual ~StepObserver() = default;

  /// The calls that follow are for the steps of `plan`.
  virtual void before_plan(const Plan& plan, const Shapes& shapes) = 0;
  /// Returns the value for StepContext::part_seconds.
  virtual std::span<double> before_step(size_t step) = 0;
  virtual void after_step(size_t step) = 0;
};

class HostStep;
class ExecutionHost;

/// Runs the steps of a plan, at the shapes that it was last bound to. It works out the address of
/// every operand in advance.
class PlanRunner {
 public:
  /// Gives the address of one of the plan's inputs or outputs, which has kReadSlack bytes after it.
  using Locate = std::function<std::byte*(TensorId, bool is_output)>;

  /// With a null `host`, the runner cannot run host steps, be cancelled or keep to a limit on
  /// memory.
  explicit PlanRunner(Scheduler& scheduler, ExecutionHost* host = nullptr);
  ~PlanRunner();

  /// Gives each step its kernel, and each tensor its offset, for one set of shapes. `values` must
  /// stay as they are while the runner has them. The default is the plan's example.
  void bind(std::shared_ptr<const Plan> plan, SymbolValues values = {});
  /// Null before the first bind(), and after one that threw.
  const Plan* plan() const noexcept { return is_bound_ ? plan_.get() : nullptr; }
  Shapes shapes() const noexcept { return {*plan_->graph, values_}; }

  /// Call before each run. The arena and the scratch lie in `workspace`, whose contents need not
  /// last from one run to the next. `locate` is not called for dynamic tensors.
  void place(GrowingBuffer& workspace, const Locate& locate);
  /// Sets every byte of the arena and the scratch, to expose reads of memory that nothing wrote.
  void poison(std::byte value) noexcept;

  /// run() and run_step() throw when a step refuses its data. Only host steps allocate memory.
  void run(StepObserver* observer = nullptr);
  void run_step(size_t step);
  const StepContext& context(size_t step) const noexcept { return contexts_[step]; }
  /// The value of a dynamic tensor, once its host step has run.
  Value& dynamic_value(TensorId id) noexcept { return dynamic_[index_of(id)]; }

 private:
  /// An operand that lies in the arena or in an external tensor.
  struct Operand {
    MemoryPlan::Placement place;
    bool is_output;
    /// The operand's index in `output_addresses_` if `is_output`, else in `input_addresses_`.
    size_t position;
  };

  const MemoryAccount* account() const noexcept;
  ScratchSize bind_kernels();
  void charge_device_memory();
  void attach(std::shared_ptr<const Plan> plan);
  void list_operands();
  void find_addresses(std::span<const Operand> operands) noexcept;

  Scheduler& scheduler_;
  ExecutionHost* host_;
  std::shared_ptr<const Plan> plan_;
  SymbolValues values_;
  bool is_bound_ = false;
  MemoryAccount::Charge device_charge_;

  /// By step. Exactly one of the two is not null.
  std::vector<std::shared_ptr<const Kernel>> kernels_;
  std::vector<std::unique_ptr<HostStep>> host_steps_;
  /// By TensorId. Empty when the plan has no host step.
  std::vector<Value> dynamic_;

  /// The workspace holds the arena, then the shared scratch, then each worker's scratch.
  std::vector<size_t> block_offsets_;
  size_t shared_offset_ = 0;
  size_t workers_offset_ = 0;
  size_t worker_stride_ = 0;
  size_t workspace_bytes_ = 0;
  /// What the addresses were found for; null after a bind().
  std::byte* workspace_ = nullptr;
  /// For Plan::cached, and whether a run has filled them since the last bind().
  std::vector<GrowingBuffer> cached_;
  bool is_cache_filled_ = false;

  /// By MemoryPlan::Placement::root.
  std::vector<std::byte*> roots_;
  /// Those in the plan's inputs and outputs may move from run to run, and the others not.
  std::vector<Operand> moving_operands_;
  std::vector<Operand> fixed_operands_;
  /// Where the outputs start in MemoryPlan::externals.
  size_t first_output_ = 0;
  /// The operands of all steps, in step order. Each of `contexts_` points into these two vectors.
  std::vector<const std::byte*> input_addresses_;
  std::vector<std::byte*> output_addresses_;
  std::vector<StepContext> contexts_;
};

}  // namespace ferrule

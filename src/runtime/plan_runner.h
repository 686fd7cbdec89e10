#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/aligned_buffer.h"
#include "base/memory_account.h"
#include "compiler/plan.h"
#include "ferrule/scheduler.h"
#include "ops/core/host.h"

namespace ferrule {

/// Watches a run, for profiles and comparisons. `step` is a position in Plan::steps.
class StepObserver {
 public:
  StepObserver() = default;
  StepObserver(const StepObserver&) = delete;
  StepObserver& operator=(const StepObserver&) = delete;
  virtual ~StepObserver() = default;

  /// The value for StepContext::part_seconds in this step.
  virtual std::span<double> part_seconds(size_t /*step*/) { return {}; }
  virtual void before_step(size_t step, const StepContext& context) = 0;
  /// The step's outputs hold its results until this returns.
  virtual void after_step(size_t step, const StepContext& context) = 0;
};

class HostStep;
class ExecutionHost;

/// Runs the steps of a plan. It owns the arena and the scratch memory, and works out the address of
/// every operand in advance.
class PlanRunner {
 public:
  /// Gives the address of one of the plan's inputs or outputs, which has kReadSlack bytes after it.
  using Locate = std::function<std::byte*(TensorId)>;

  /// With a null `host`, the runner cannot run host steps, be cancelled or keep to a limit on
  /// memory.
  explicit PlanRunner(ExecutionHost* host = nullptr);
  ~PlanRunner();

  /// Prepares to run `plan`, reusing the memory of the last one where it is large enough.
  void bind(std::shared_ptr<const Plan> plan, Scheduler& scheduler, const Locate& locate);
  /// Updates the addresses of the plan's inputs and outputs, which may move between runs.
  void relocate(const Locate& locate);
  /// Null before the first bind().
  const Plan* plan() const noexcept { return plan_.get(); }

  /// The value of a dynamic tensor: set it for an input before a run, and take it for an output
  /// after. Locate is not called for dynamic tensors.
  Value& dynamic_value(TensorId id) noexcept { return dynamic_[index_of(id)]; }

  /// Sets every byte of the arena and the scratch, to expose reads of memory that nothing wrote.
  void poison(std::byte value) noexcept;

  /// run() and run_step() throw when a step refuses its data. Only host steps allocate memory.
  void run(StepObserver* observer = nullptr);
  void run_step(size_t step);
  const StepContext& context(size_t step) const noexcept { return contexts_[step]; }

 private:
  /// An operand that lies in an input or an output of the plan.
  struct External {
    Placement place;
    bool is_output;
    /// The operand's index in `output_addresses_` if `is_output`, else in `input_addresses_`.
    size_t position;
  };

  void reserve(size_t bytes);
  void find_addresses(const Plan& plan);
  void make_host_steps(const Plan& plan);

  ExecutionHost* host_;
  std::shared_ptr<const Plan> plan_;
  /// What `memory_` and the device's arena count against the limit on memory.
  MemoryAccount::Charge charge_;
  MemoryAccount::Charge device_charge_;
  /// The arena, then the shared scratch, then each worker's scratch.
  AlignedBuffer memory_;
  std::vector<External> externals_;
  /// By step; null for a step with a kernel. Empty when the plan has no host step.
  std::vector<std::unique_ptr<HostStep>> host_steps_;
  /// The values of dynamic tensors, by TensorId. Empty when the plan has no host step.
  std::vector<Value> dynamic_;
  /// The operands of all steps, in step order. Each of `contexts_` points into these two vectors.
  std::vector<const std::byte*> input_addresses_;
  std::vector<std::byte*> output_addresses_;
  std::vector<StepContext> contexts_;
};

}  // namespace ferrule

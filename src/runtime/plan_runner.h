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

  /// What StepContext::part_seconds is to be.
  virtual std::span<double> part_seconds(size_t /*step*/) { return {}; }
  virtual void before_step(size_t step, const StepContext& context) = 0;
  /// The step's outputs hold its results until this returns.
  virtual void after_step(size_t step, const StepContext& context) = 0;
};

class HostStep;
class ExecutionHost;

/// The arena and scratch memory for a plan, and the address of every operand of its steps.
class PlanRunner {
 public:
  /// Gives the address of one of the plan's inputs or outputs, which has kReadSlack bytes after it.
  using Locate = std::function<std::byte*(TensorId)>;

  /// Without a host it cannot run host steps, be cancelled or keep to a limit on memory.
  explicit PlanRunner(ExecutionHost* host = nullptr);
  ~PlanRunner();

  /// Prepares to run `plan`, reusing the memory of the last one where it is large enough.
  void bind(std::shared_ptr<const Plan> plan, Scheduler& scheduler, const Locate& locate);
  /// Asks again where the inputs and outputs lie.
  void relocate(const Locate& locate);
  /// Null before the first bind().
  const Plan* plan() const noexcept { return plan_.get(); }

  /// Where a dynamic input is given, and a dynamic output is taken. Locate is not asked for them.
  Value& dynamic_value(TensorId id) noexcept { return dynamic_[index_of(id)]; }

  /// Sets every byte of the arena and the scratch, to expose reads of memory that nothing wrote.
  void poison(std::byte value) noexcept;

  /// These throw when a step refuses its data, and only host steps allocate.
  void run(StepObserver* observer = nullptr);
  void run_step(size_t step);
  const StepContext& context(size_t step) const noexcept { return contexts_[step]; }

 private:
  /// An operand that lies in an input or an output of the plan.
  struct External {
    Placement place;
    bool is_output;
    /// In `input_addresses_` or `output_addresses_`.
    size_t position;
  };

  void reserve(size_t bytes);
  void find_addresses(const Plan& plan);
  void make_host_steps(const Plan& plan);

  ExecutionHost* host_;
  std::shared_ptr<const Plan> plan_;
  MemoryAccount::Charge charge_;
  MemoryAccount::Charge device_charge_;
  AlignedBuffer memory_;
  std::vector<External> externals_;
  /// By step, and by TensorId. Empty when the plan has no host step.
  std::vector<std::unique_ptr<HostStep>> host_steps_;
  std::vector<Value> dynamic_;
  std::vector<const std::byte*> input_addresses_;
  std::vector<std::byte*> output_addresses_;
  std::vector<StepContext> contexts_;
};

}  // namespace ferrule

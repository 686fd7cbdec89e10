#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/aligned_buffer.h"
#include "ferrule/scheduler.h"
#include "runtime/plan.h"

namespace ferrule {

/// Watches a run, for profiles and comparisons. `step` is a position in Plan::steps.
class StepObserver {
 public:
  StepObserver() = default;
  StepObserver(const StepObserver&) = delete;
  StepObserver& operator=(const StepObserver&) = delete;
  virtual ~StepObserver() = default;

  virtual void before_step(size_t step, const StepContext& context) = 0;
  /// The step's outputs hold its results until this returns.
  virtual void after_step(size_t step, const StepContext& context) = 0;
};

/// The arena and scratch memory for a plan, and the address of every operand of its steps.
class PlanRunner {
 public:
  /// Gives the address of one of the plan's inputs or outputs, which has kReadSlack bytes after it.
  using Locate = std::function<std::byte*(TensorId)>;

  /// Prepares to run `plan`, reusing the memory of the last one where it is large enough.
  void bind(std::shared_ptr<const Plan> plan, Scheduler& scheduler, const Locate& locate);
  /// Null before the first bind().
  const Plan* plan() const noexcept { return plan_.get(); }

  /// Sets every byte of the arena and the scratch, to expose reads of memory that nothing wrote.
  void poison(std::byte value) noexcept;

  /// These throw when a step refuses its data, and otherwise allocate nothing.
  void run(StepObserver* observer = nullptr) const;
  void run_step(size_t step) const;
  const StepContext& context(size_t step) const noexcept { return contexts_[step]; }

 private:
  std::shared_ptr<const Plan> plan_;
  AlignedBuffer memory_;
  std::vector<const std::byte*> input_addresses_;
  std::vector<std::byte*> output_addresses_;
  std::vector<StepContext> contexts_;
};

}  // namespace ferrule

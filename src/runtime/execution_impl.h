#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ferrule/execution.h"
#include "runtime/plan_runner.h"
#include "runtime/program_impl.h"

namespace ferrule {

/// What an Execution holds: the tensors that outlive a plan, and the runner of the current plan.
class ExecutionImpl {
 public:
  ExecutionImpl(Program program, const ExecutionOptions& options);

  const ProgramImpl& program() const noexcept { return program_.impl(); }
  int operator_count() const noexcept { return program_.operator_count(); }
  int position() const noexcept { return position_; }
  /// `observer` sees the steps of every later run, until it is replaced by null.
  void observe(StepObserver* observer) noexcept { observer_ = observer; }

  void set_input(TensorId id, const Tensor& value);
  void feed(TensorId id, const Tensor& value);
  /// Runs the file's operators [begin, end).
  void run(int begin, int end);
  void check_range(int begin, int end) const;
  /// Throws, saying how to get it, when the tensor's value is not at hand.
  const Tensor& read(TensorId id) const;

 private:
  enum class State : uint8_t {
    absent,
    ready,
    fed,  ///< Given by the caller, and not yet used by a run.
  };
  struct Slot {
    std::unique_ptr<Tensor> tensor;
    State state = State::absent;
  };

  Slot& slot(TensorId id) noexcept { return slots_[index_of(id)]; }
  Tensor& storage(TensorId id);
  void check_fits(TensorId id, const Tensor& value) const;
  void store(TensorId id, const Tensor& value, State state);
  void check_fed_tensors_are_used(int begin) const;
  void drop_stale_tensors(int begin);
  void prepare_plan(int begin, int end);
  void check_present(TensorId id, int begin) const;
  bool outlives_runs(TensorId id) const;

  Program program_;
  /// Sorted, as PlanRequest wants them.
  std::vector<TensorId> keep_;
  std::vector<TensorId> overridden_;
  std::vector<Slot> slots_;
  /// The slots that have storage.
  std::vector<TensorId> held_;
  PlanRunner runner_;
  bool bindings_changed_ = true;
  int position_ = 0;
  StepObserver* observer_ = nullptr;
};

}  // namespace ferrule

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "compiler/program_impl.h"
#include "ferrule/execution.h"
#include "runtime/bound_memory.h"
#include "runtime/execution_host.h"
#include "runtime/plan_runner.h"

namespace ferrule {

/// What an Execution holds: the tensors that outlive a plan, and the runner of the current plan.
///
/// Each run picks the plan for its range of operators. That plan's inputs and outputs lie in this
/// class's slots, which is how one partial run passes its results to the next.
class ExecutionImpl {
 public:
  ExecutionImpl(Program program, const ExecutionOptions& options);

  const ProgramImpl& program() const noexcept { return program_.impl(); }
  int operator_count() const noexcept { return program_.operator_count(); }
  int position() const noexcept { return position_; }
  ExecutionHost& host() noexcept { return host_; }
  /// `observer` sees the steps of every later run, until it is replaced by null.
  void observe(StepObserver* observer) noexcept { observer_ = observer; }

  void set_input(TensorId id, const Tensor& value);
  void feed(TensorId id, const Tensor& value);
  void bind_input(TensorId id, std::span<const std::byte> memory);
  /// `port` is the position among the outputs, since one tensor can be several of them.
  void bind_output(size_t port, std::span<std::byte> memory);
  void unbind() noexcept;
  /// Runs the file's operators [begin, end).
  void run(int begin, int end);
  void check_range(int begin, int end) const;
  /// Throws, saying how to get the value, when the execution does not have it.
  const Tensor& read(TensorId id) const;

 private:
  enum class State : uint8_t {
    absent,  ///< No valid value, though the slot may still have memory.
    ready,
    fed,  ///< Given by the caller, and not yet used by a run.
  };
  /// What the execution holds of one tensor of the source graph.
  struct Slot {
    /// The execution's own memory for the tensor; for a dynamic tensor, its value.
    Value tensor;
    State state = State::absent;
    /// Whether the tensor is in `listed_`.
    bool is_listed = false;
    /// The caller's bound memory, when the value lies there and not in `tensor`.
    std::span<const std::byte> borrowed;
    /// A Tensor over `borrowed`, for read() to return.
    mutable std::unique_ptr<Tensor> view;

    void forget_borrowed() noexcept {
      borrowed = {};
      state = State::absent;
    }
  };

  Slot& slot(TensorId id) noexcept { return slots_[index_of(id)]; }
  /// slot(), which also enters the tensor in `listed_`.
  Slot& listed_slot(TensorId id);
  /// The slot's own memory, allocated anew unless it can be reused for `shape`.
  std::span<std::byte> storage(TensorId id, const Shape& shape);
  const Shape& shape_of(TensorId id) const noexcept;
  void check_fits(TensorId id, const Tensor& value, bool may_resize) const;
  void check_bindable(TensorId id, std::span<const std::byte> memory) const;
  /// Goes back to operator 0, and marks every operator's results absent.
  void rewind() noexcept;
  void follow_input_shapes();
  void apply_bindings(bool is_whole_run);
  /// The address of one of the plan's inputs or outputs, for PlanRunner.
  std::byte* locate(TensorId id);
  /// Copies the finished outputs to their bound memory, unless the steps wrote them in place.
  void deliver_outputs();
  /// Copies `value` into the slot, and ends any binding of that input.
  void store(TensorId id, const Tensor& value, State state);
  void check_fed_tensors_are_used(int begin) const;
  void drop_stale_tensors(int begin);
  /// Binds `runner_` to the plan for [begin, end), or only updates addresses if it has that plan.
  void prepare_plan(int begin, int end);
  void check_present(TensorId id, int begin) const;
  /// True for inputs, weights and kept tensors, whose slots are never freed.
  bool outlives_runs(TensorId id) const;

  Program program_;
  ExecutionHost host_;
  /// PlanRequest::keep and PlanRequest::overridden for every plan. Both are sorted.
  std::vector<TensorId> keep_;
  std::vector<TensorId> overridden_;
  /// By TensorId.
  std::vector<Slot> slots_;
  /// The tensors whose slots have a value or memory, so that a run need not visit every slot.
  std::vector<TensorId> listed_;
  /// By TensorId, and by position among the outputs.
  Bindings<const std::byte> bound_inputs_;
  Bindings<std::byte> bound_outputs_;
  OverlapFinder overlap_finder_;
  PlanRunner runner_;
  /// An input has another shape than the program's, so the next run needs a resized program.
  bool shapes_changed_ = false;
  /// The program or `overridden_` has changed, so the runner's plan cannot be reused.
  bool plan_is_stale_ = true;
  /// False from a rewind until the next run or feed, so that setting many inputs rewinds once.
  bool has_results_ = false;
  int position_ = 0;
  StepObserver* observer_ = nullptr;
};

}  // namespace ferrule

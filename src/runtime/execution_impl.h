#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "compiler/program_impl.h"
#include "ferrule/execution.h"
#include "runtime/execution_host.h"
#include "runtime/plan_runner.h"

namespace ferrule {

/// What an Execution holds: the tensors that outlive a plan, and the runner of the current plan.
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
  /// Throws, saying how to get it, when the tensor's value is not at hand.
  const Tensor& read(TensorId id) const;

 private:
  enum class State : uint8_t {
    absent,
    ready,
    fed,  ///< Given by the caller, and not yet used by a run.
  };
  struct Slot {
    /// The execution's own memory for it, or for a dynamic tensor its value.
    Value tensor;
    State state = State::absent;
    bool is_listed = false;
    /// The caller's memory, when the value lies there and not in `tensor`.
    std::span<const std::byte> lent;
    /// Made when a lent value is read.
    mutable std::unique_ptr<Tensor> view;

    void forget_lent() noexcept {
      lent = {};
      state = State::absent;
    }
  };

  Slot& slot(TensorId id) noexcept { return slots_[index_of(id)]; }
  Slot& listed_slot(TensorId id);
  std::span<std::byte> storage(TensorId id, const Shape& shape);
  const Shape& shape_of(TensorId id) const noexcept;
  void check_fits(TensorId id, const Tensor& value, bool may_resize) const;
  void check_bindable(TensorId id, std::span<const std::byte> memory) const;
  void rewind() noexcept;
  void follow_input_shapes();
  void lend_memory(bool is_whole_run);
  std::byte* locate(TensorId id);
  void deliver_outputs();
  void store(TensorId id, const Tensor& value, State state);
  void check_fed_tensors_are_used(int begin) const;
  void drop_stale_tensors(int begin);
  void prepare_plan(int begin, int end);
  void check_present(TensorId id, int begin) const;
  bool outlives_runs(TensorId id) const;

  Program program_;
  ExecutionHost host_;
  /// Sorted, as PlanRequest wants them.
  std::vector<TensorId> keep_;
  std::vector<TensorId> overridden_;
  std::vector<Slot> slots_;
  /// The slots that have a value or storage.
  std::vector<TensorId> held_;
  struct Input {
    TensorId id;
    std::span<const std::byte> memory;
  };
  struct Output {
    size_t port;
    std::span<std::byte> memory;
  };
  std::vector<Input> bound_inputs_;
  std::vector<Output> bound_outputs_;
  PlanRunner runner_;
  /// An input has another shape than the program's.
  bool shapes_changed_ = false;
  bool bindings_changed_ = true;
  int position_ = 0;
  StepObserver* observer_ = nullptr;
};

}  // namespace ferrule

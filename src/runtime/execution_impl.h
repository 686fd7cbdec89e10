#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compiler/program_impl.h"
#include "ferrule/execution.h"
#include "runtime/bound_memory.h"
#include "runtime/carried_inputs.h"
#include "runtime/execution_host.h"
#include "runtime/graph_runner.h"

namespace ferrule {

/// What an Execution holds: which of the model's tensors have values, and how far it has run.
///
/// Each run picks the compiled graph for its range of operators. That graph's inputs and outputs
/// lie in the runner's TensorStore, which is how one partial run passes its results to the next.
class ExecutionImpl {
 public:
  ExecutionImpl(Program program, const ExecutionOptions& options);

  /// The program that the execution was made from, whatever shapes its inputs have now.
  const ProgramImpl& program() const noexcept { return program_.impl(); }
  /// That program with the shapes of the last run or feed. It takes time to make for new shapes, so
  /// an ordinary run does without it.
  const ProgramImpl& shaped_program() const;
  /// Makes shaped_program() that for the inputs' present shapes, and throws if they do not fit.
  /// set_input() cannot do this, since inputs change one at a time and may fit only together.
  void follow_input_shapes();
  int operator_count() const noexcept { return program_.operator_count(); }
  int position() const noexcept { return position_; }
  const CarriedInputs& carried() const noexcept { return carried_; }
  ExecutionHost& host() noexcept { return host_; }
  /// `observer` sees the steps of every later run, until it is replaced by null.
  void observe(StepObserver* observer) noexcept { observer_ = observer; }

  void set_input(TensorId id, const Tensor& value);
  void feed(TensorId id, const Tensor& value);
  void bind_input(TensorId id, std::span<const std::byte> memory);
  /// Likewise, for a view that may have a new shape.
  void bind_input(TensorId id, const Tensor& view);
  /// `port` is the position among the outputs, since one tensor can be several of them.
  void bind_output(size_t port, std::span<std::byte> memory);
  void unbind() noexcept;
  /// Runs the file's operators [begin, end).
  void run(int begin, int end);
  void release_memory();
  void check_range(int begin, int end) const;
  /// Throws, saying how to get the value, when the execution does not have it.
  const Tensor& read(TensorId id) const;
  /// Null unless the last run or the caller has given the tensor a value.
  const Tensor* find(TensorId id) const noexcept;
  /// See TensorStore::share().
  std::optional<Tensor> share(TensorId id) const;

 private:
  enum class State : uint8_t {
    absent,  ///< No valid value, though the slot may still have memory.
    ready,
    fed,  ///< Given by the caller, and not yet used by a run.
  };
  /// What the execution holds of one tensor of the source graph.
  struct Slot {
    State state = State::absent;
    /// Whether the tensor is in `listed_`.
    bool is_listed = false;
    /// Whether the value lies in the caller's bound memory.
    bool is_borrowed = false;
  };

  TensorStore& tensors() noexcept { return runner_.tensors(); }
  Slot& slot(TensorId id) noexcept { return slots_[index_of(id)]; }
  /// slot(), which also enters the tensor in `listed_`.
  Slot& listed_slot(TensorId id);
  /// The execution's own memory for a value of the tensor.
  std::span<std::byte> storage(TensorId id, const Shape& shape);
  void borrow_input(TensorId id, std::span<const std::byte> memory);
  void forget_borrowed(TensorId id) noexcept;
  const Shape& shape_of(TensorId id) const noexcept;
  void check_fits(const Graph& graph, TensorId id, const Tensor& value, bool may_resize) const;
  void check_bindable(const Graph& graph, TensorId id, std::span<const std::byte> memory) const;
  /// Goes back to operator 0, and marks every operator's results absent.
  void rewind() noexcept;

  /// Moves the carried outputs to their inputs, if all have been computed.
  void carry_over();
  /// Runs the graph, which may update carried inputs in place if it computes all their outputs.
  void run_graph(int begin, int end);

  void note_input_shapes(std::vector<Shape>& shapes) const;
  std::shared_ptr<const ProgramImpl> program_for(const std::vector<Shape>& shapes) const;
  void apply_bindings(bool is_whole_run);
  /// Copies the finished outputs to their bound memory, unless the steps wrote them in place.
  void deliver_outputs();
  /// Copies `value` into the slot, and ends any binding of that input.
  void store(TensorId id, const Tensor& value, State state);
  void check_fed_tensors_are_used(int begin) const;
  void drop_stale_tensors(int begin);
  /// Gives `runner_` the graph for [begin, end), and checks that its inputs are there.
  void prepare_graph(int begin, int end);
  void check_present(TensorId id, int begin) const;
  /// True for inputs, weights and kept tensors, whose slots are never freed.
  bool outlives_runs(TensorId id) const;

  Program program_;
  ExecutionHost host_;
  /// That of the last run, or for `keep` and `overridden` that of the next.
  PlanRequest request_;
  /// By TensorId.
  std::vector<Slot> slots_;
  /// The tensors whose slots have a value or memory, so that a run need not visit every slot.
  std::vector<TensorId> listed_;
  /// By TensorId, and by position among the outputs.
  Bindings<const std::byte> bound_inputs_;
  Bindings<std::byte> bound_outputs_;
  OverlapFinder overlap_finder_;
  GraphRunner runner_;
  CarriedInputs carried_;
  /// The inputs' shapes in the last run or feed, and the program for them once it has been needed.
  std::vector<Shape> shapes_;
  mutable std::shared_ptr<const ProgramImpl> shaped_;
  /// An input has been given a new shape since.
  bool shapes_changed_ = false;
  /// The values that read() has given of tensors that no run computes.
  mutable std::map<TensorId, Value> known_;
  /// False from a rewind until the next run or feed, so that setting many inputs rewinds once.
  bool has_results_ = false;
  int position_ = 0;
  StepObserver* observer_ = nullptr;
};

}  // namespace ferrule

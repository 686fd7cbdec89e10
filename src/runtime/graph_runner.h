#pragma once

#include <list>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "compiler/compiled_graph.h"
#include "runtime/plan_runner.h"
#include "runtime/tensor_store.h"

namespace ferrule {

/// Runs a compiled graph for one execution, stage by stage. For each it finds the variant that fits
/// the shapes at hand, and binds it to them if they have changed. That takes no lock unless the
/// execution has not met the variant before.
class GraphRunner {
 public:
  explicit GraphRunner(ExecutionHost& host);

  /// Chooses what run() runs. The tensors stay.
  void load(std::shared_ptr<const CompiledGraph> compiled);
  /// Null before load().
  const CompiledGraph* compiled() const noexcept { return compiled_.get(); }

  /// Holds the inputs before a run, and the outputs after it.
  TensorStore& tensors() noexcept { return tensors_; }
  const TensorStore& tensors() const noexcept { return tensors_; }
  /// A step may update one of the sorted `spent` inputs in place, which then shares its Value with
  /// that output.
  void run(StepObserver* observer = nullptr, std::span<const TensorId> spent = {});
  /// Runs a subgraph as a function, and keeps hold of neither side.
  void call(std::span<const Value> inputs, std::vector<Value>& outputs);

  /// Frees all memory that the tensors' present values do not need.
  void release_memory();

 private:
  struct Variant {
    std::shared_ptr<const Plan> plan;
    ShapeBinding binding;
  };
  struct StageState {
    StageState(Scheduler& scheduler, ExecutionHost& host) : runner(scheduler, &host) {}

    /// The most recently used comes first.
    std::list<Variant> variants;
    PlanRunner runner;
  };

  InputView view(TensorId id) const noexcept;
  /// Whether the variant fits. If so, the runner is bound to it.
  bool try_variant(Variant& variant, PlanRunner& runner);
  PlanRunner& bind(Stage stage);
  void start_updates(const PlanRunner& runner, std::span<const TensorId> spent);
  void run_stage(PlanRunner& runner, StepObserver* observer);

  ExecutionHost& host_;
  std::shared_ptr<const CompiledGraph> compiled_;
  std::map<Stage, StageState> stages_;
  TensorStore tensors_;
  /// The stages run one after another, so they share their arena and their scratch.
  GrowingBuffer workspace_;
  std::vector<InputView> views_;
  /// The outputs of the present stage that have taken over the memory of an input, sorted.
  std::vector<TensorId> updated_;
};

}  // namespace ferrule

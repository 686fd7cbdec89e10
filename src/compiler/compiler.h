// Turns graphs into plans. A graph's constants are folded once. Each of its stages then gets a plan
// for an example of its inputs, which serves all shapes that pass the plan's guards.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/backend.h"
#include "compiler/compiled_graph.h"
#include "compiler/plan.h"
#include "compiler/stage_graph.h"
#include "ferrule/model.h"
#include "graph/graph.h"
#include "passes/derived_constants.h"
#include "passes/hoist_from_loops.h"

namespace ferrule {

/// Makes the plans of a program and of its subgraphs. All plans share the compiler's backends, and
/// so the packed weights and the threads. Safe to use from several threads, of which only those
/// that need something new compiled wait for each other.
class Compiler {
 public:
  /// A non-null `backend` replaces the backend that `options` names.
  Compiler(const Model& model, CompileOptions options, std::unique_ptr<Backend> backend);

  const Model& model() const noexcept { return model_; }
  const CompileOptions& options() const noexcept { return options_; }
  /// The primary backend, which CompileOptions::backend names.
  const Backend& backend() const noexcept { return partitioner_.primary(); }
  Scheduler& scheduler() const noexcept { return *scheduler_; }
  /// The signature that the options choose. An unnamed one stands for the main graph.
  const Signature& signature() const noexcept { return signature_; }
  /// The entry graph, which the program runs: the signature's graph, with the signature's inputs
  /// and outputs and the file's shapes.
  const std::shared_ptr<const Graph>& entry() const noexcept { return entry_; }
  /// The number in the file of a subgraph that a plan calls, which may be a rewritten copy.
  size_t file_number(size_t subgraph) const noexcept {
    return hoisted_ ? hoisted_->origins[subgraph] : subgraph;
  }

  /// Counts a run of a model with random operators, and returns how many came before it.
  uint64_t count_random_run() noexcept { return random_runs_.fetch_add(1); }

  /// Whether the compiled graph for `request` can serve all input shapes.
  bool serves_all_shapes(const PlanRequest& request) const;
  /// False if a backend needs a plan for each set of shapes.
  bool binds_shapes() const noexcept { return partitioner_.binds_shapes(); }
  /// The entry graph, for such a request. The results are cached.
  std::shared_ptr<const CompiledGraph> compile_entry(const PlanRequest& request);
  std::shared_ptr<const CompiledGraph> compile_subgraph(size_t number);
  /// The entry graph for any request, where `shaped` is that graph with the inputs' real shapes.
  /// What follows from those shapes is folded, so a run that starts late need not be given it.
  std::shared_ptr<const CompiledGraph> compile_shaped(const Graph& shaped,
                                                      const PlanRequest& request,
                                                      const RoutingState* routing);

  /// The variant of `stage` that fits the inputs, which is made if need be. Throws, naming the
  /// operator, when their shapes do not fit the graph.
  std::shared_ptr<const Plan> plan(const CompiledGraph& compiled, Stage stage,
                                   const ViewTensor& view);

  struct ExamplePlan {
    /// The stage's graph before it was rewritten, if that was asked for.
    std::shared_ptr<const Graph> plain;
    std::shared_ptr<const Plan> plan;
    /// Whether the plan ends early, because a node does not fit the example.
    bool has_misfit = false;
  };
  /// A new plan whose graph has exactly these shapes, and the ids of the base graph. It decides all
  /// as the variant that fits them does. Only a stage that sees no values tolerates a misfit.
  ExamplePlan plan_example(const CompiledGraph& compiled, Stage stage, const ViewTensor& view,
                           bool keeps_plain);
  /// Plans the graph of an example plan again, without rewriting it.
  std::shared_ptr<const Plan> replan(const Plan& plan, StepOptions options);

  /// Takes the plan that a program starts with. It is kept, with its packed weights, even if no
  /// call can use it. The weights that it does not hold and that a call may need are copied out of
  /// the model's files: those of later stages, of subgraphs, and of other variants.
  void hold_first_plan(const ExamplePlan& first);

 private:
  const Module& module() const noexcept { return hoisted_ ? hoisted_->module : model_.module(); }
  std::shared_ptr<const Graph> fold(Graph graph, const std::vector<TensorId>& overridden,
                                    bool has_final_shapes);
  /// The caller of this and of make_plan() holds `compile_mutex_`.
  void fold_in_place(Graph& graph, const std::vector<TensorId>& overridden, bool has_final_shapes);
  StageOptions stage_options(Stage stage) const;

  ExamplePlan make_plan(const CompiledGraph& compiled, Stage stage, const ViewTensor& view,
                        const StageOptions& options, bool keeps_plain);

  Model model_;
  CompileOptions options_;
  std::shared_ptr<Scheduler> scheduler_;
  Signature signature_;
  Partitioner partitioner_;
  std::shared_ptr<const Graph> entry_;
  /// Nothing unless a loop has been rewritten.
  std::optional<HoistedModule> hoisted_;

  /// Guards the backends and `derived_`.
  std::mutex compile_mutex_;
  DerivedConstants derived_;

  std::shared_ptr<const Graph> folded_entry_;

  /// That of a whole run, which is never dropped.
  std::shared_ptr<const CompiledGraph> whole_;
  std::shared_ptr<const Plan> first_plan_;
  RecentRequests recent_;
  std::atomic<uint64_t> random_runs_{0};
  std::mutex subgraphs_mutex_;
  std::map<size_t, std::shared_ptr<const CompiledGraph>> subgraphs_;
};

}  // namespace ferrule

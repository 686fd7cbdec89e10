#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "backends/backend.h"
#include "compiler/compiler.h"
#include "compiler/plan.h"
#include "ferrule/execution.h"
#include "ferrule/model.h"
#include "graph/graph.h"

namespace ferrule {

/// What a Program holds: the shapes that the entry graph has for one set of input shapes. Programs
/// that differ only in those share one Compiler, and so their plans.
class ProgramImpl {
 public:
  /// A non-null `backend` replaces the backend that `options` names.
  ProgramImpl(const Model& model, CompileOptions options, std::unique_ptr<Backend> backend = {});
  /// The same program for inputs of other shapes.
  ProgramImpl(const ProgramImpl& sibling, const std::vector<Shape>& inputs);

  const std::shared_ptr<Compiler>& compiler() const noexcept { return compiler_; }
  const Model& model() const noexcept { return compiler_->model(); }
  const CompileOptions& options() const noexcept { return compiler_->options(); }
  /// Which of the module's graphs it runs.
  size_t graph_index() const noexcept { return compiler_->signature().graph; }
  /// The graph that the program runs, with the signature's inputs and outputs, inferred shapes and
  /// nothing folded. Its TensorIds are valid in the graphs of the plans too.
  const Graph& source_graph() const noexcept { return *source_; }
  const std::shared_ptr<const Graph>& shared_source_graph() const noexcept { return source_; }
  const std::vector<TensorSpec>& inputs() const noexcept { return inputs_; }
  const std::vector<TensorSpec>& outputs() const noexcept { return outputs_; }
  const Backend& backend() const noexcept { return compiler_->backend(); }
  Scheduler& scheduler() const noexcept { return compiler_->scheduler(); }

  int operator_count() const noexcept { return static_cast<int>(source_->operators.size()); }

  /// The graph that runs `request` at this program's shapes. Safe to call from several threads, as
  /// all members are.
  std::shared_ptr<const CompiledGraph> compiled(const PlanRequest& request) const;
  std::shared_ptr<const CompiledGraph> whole() const { return compiled({.end = operator_count()}); }
  /// For reports: the first stage of a whole run, with this program's shapes as its example.
  const Plan& main_plan() const;
  /// The operators that a whole run leaves to other backends than the primary one, as far as that
  /// is known before a run.
  std::vector<Fallback> fallbacks() const;

  /// Throws when the graph has no such tensor.
  TensorId resolve(const TensorRef& tensor) const;
  /// The file's operator that gives `tensor`; -1 for an input or a weight.
  int producer(TensorId tensor) const noexcept { return producers_[index_of(tensor)]; }
  /// The last operator that reads `tensor`: the operator count for an output, and -1 if none does.
  int last_reader(TensorId tensor) const noexcept { return last_readers_[index_of(tensor)]; }
  /// Whether a run that starts late has the tensor as a constant, and need not be given it.
  bool is_folded(TensorId tensor) const;
  /// The tensor's value if it does not depend on any input's values, else null.
  std::shared_ptr<const Tensor> known_value(TensorId tensor) const;

 private:
  InputView view(TensorId id) const noexcept { return {&source_->info(id).shape}; }
  const Graph& fully_folded() const;
  void index_operators();
  void take_shapes(const std::vector<Shape>& inputs);

  std::shared_ptr<Compiler> compiler_;
  std::shared_ptr<const Graph> source_;
  std::vector<TensorSpec> inputs_;
  std::vector<TensorSpec> outputs_;
  std::vector<int> producers_;
  std::vector<int> last_readers_;

  mutable RecentRequests recent_;
  /// Guards the members below, which are made on first use.
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Plan> main_plan_;
  /// Whether `main_plan_` ends early, at a node that does not fit these shapes.
  mutable bool has_misfit_ = false;
  mutable std::shared_ptr<const Graph> fully_folded_;
};

TensorSpec make_spec(const Graph& graph, TensorId id);

}  // namespace ferrule

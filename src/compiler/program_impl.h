#pragma once

#include <list>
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

/// What a Program holds: the entry graph specialized for one set of input shapes, and a cache of
/// its plans. Programs that differ only in their shapes share one Compiler.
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
  const Graph& source_graph() const noexcept { return *shaped_.source; }
  const std::vector<TensorSpec>& inputs() const noexcept { return inputs_; }
  const std::vector<TensorSpec>& outputs() const noexcept { return outputs_; }
  const Backend& backend() const noexcept { return compiler_->backend(); }
  Scheduler& scheduler() const noexcept { return compiler_->scheduler(); }

  /// The plan of a whole run with nothing kept.
  const Plan& main_plan() const noexcept { return *shaped_.plan; }
  /// The plan for `request`, from a bounded cache. Safe to call from several threads.
  std::shared_ptr<const Plan> plan(const PlanRequest& request) const;

  /// Throws when the graph has no such tensor.
  TensorId resolve(const TensorRef& tensor) const;
  /// The file's operator that gives `tensor`; -1 for an input or a weight.
  int producer(TensorId tensor) const noexcept { return producers_[index_of(tensor)]; }
  /// The last operator that reads `tensor`: the operator count for an output, and -1 if none does.
  int last_reader(TensorId tensor) const noexcept { return last_readers_[index_of(tensor)]; }
  /// The tensor's value if it does not depend on any input's values, else null.
  std::shared_ptr<const Tensor> known_value(TensorId tensor) const;

 private:
  const Graph& fully_folded() const;
  void index_operators();
  void take_shapes(const std::vector<Shape>& inputs);

  std::shared_ptr<Compiler> compiler_;
  Compiler::Specialization shaped_;
  std::vector<TensorSpec> inputs_;
  std::vector<TensorSpec> outputs_;
  std::vector<int> producers_;
  std::vector<int> last_readers_;

  mutable std::mutex mutex_;
  /// For known_value() in an unoptimized program, whose plans fold only stored weights. Made on
  /// first use.
  mutable std::shared_ptr<const Graph> fully_folded_;
  /// The most recently used comes first.
  mutable std::list<std::shared_ptr<const Plan>> recent_plans_;
};

TensorSpec make_spec(const Graph& graph, TensorId id);

}  // namespace ferrule

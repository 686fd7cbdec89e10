#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/backend.h"
#include "compiler/plan.h"
#include "ferrule/model.h"
#include "graph/graph.h"
#include "passes/fold_constants.h"
#include "passes/rewrite.h"

namespace ferrule {

/// Makes the plans of a program, for any shapes and subgraphs. They share its backends, and with
/// them the packed weights and the threads. Safe to use from several threads.
class Compiler {
 public:
  /// A graph with given input shapes, and the plan of a whole run of it.
  struct Shaped {
    /// With nothing folded. Its TensorIds are those of the next, and of every plan's graph.
    std::shared_ptr<const Graph> source;
    /// With constants folded, and nothing rewritten.
    std::shared_ptr<const Graph> folded;
    std::shared_ptr<const Plan> plan;
  };

  /// `backend` takes the place of the one that `options` names, unless it is null.
  Compiler(const Model& model, CompileOptions options, std::unique_ptr<Backend> backend);

  const Model& model() const noexcept { return model_; }
  const CompileOptions& options() const noexcept { return options_; }
  const Backend& backend() const noexcept { return partitioner_.own(); }
  Scheduler& scheduler() const noexcept { return *scheduler_; }
  /// The one that the options choose. Without a name it stands for the main graph.
  const Signature& signature() const noexcept { return signature_; }
  /// Its graph, with its inputs and outputs and the file's shapes.
  const std::shared_ptr<const Graph>& entry() const noexcept { return entry_; }
  std::shared_ptr<const Graph> subgraph(size_t number) const;

  /// From a bounded cache. Throws, naming the operator, when the shapes do not fit.
  Shaped shape(const std::shared_ptr<const Graph>& graph, const std::vector<Shape>& inputs);
  /// Another plan for the same shapes, such as one that stops early.
  std::shared_ptr<const Plan> plan(const Shaped& shaped, const PlanRequest& request);
  /// Another plan of the very graph that `plan` has, whose added tensors `request` can thus keep.
  std::shared_ptr<const Plan> replan(const Plan& plan, const PlanRequest& request);

 private:
  struct Entry {
    std::shared_ptr<const Graph> graph;
    std::vector<Shape> inputs;
    Shaped shaped;
  };

  std::shared_ptr<const Graph> fold(const Graph& source, const std::vector<TensorId>& overridden,
                                    FoldedWeights* weights) const;
  std::shared_ptr<const Plan> make(std::shared_ptr<const Graph> folded, const PlanRequest& request,
                                   Routing routing);

  Model model_;
  CompileOptions options_;
  std::shared_ptr<Scheduler> scheduler_;
  Signature signature_;
  Partitioner partitioner_;
  std::shared_ptr<const Graph> entry_;

  std::mutex mutex_;
  std::map<const Graph*, FoldedWeights> weights_;
  DerivedConstants derived_;
  /// The most recently used comes first.
  std::list<Entry> recent_;
};

}  // namespace ferrule

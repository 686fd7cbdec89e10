// Turns a graph and its input shapes into a Plan. For each new set of shapes it copies the graph,
// infers shapes, folds constants, rewrites, has the backends make steps, and places the tensors.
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

/// Makes the plans of a program, for any input shapes and for its subgraphs. All plans share the
/// compiler's backends, and so the packed weights and the threads. Safe to use from several
/// threads: one lock is held for all of shape(), plan() and replan().
class Compiler {
 public:
  /// A graph specialized for one set of input shapes, at three stages. A TensorId of `source` means
  /// the same tensor in `folded` and in every plan's graph.
  struct Specialization {
    /// With shapes inferred, and nothing folded.
    std::shared_ptr<const Graph> source;
    /// With constants folded, and nothing rewritten.
    std::shared_ptr<const Graph> folded;
    /// The plan that runs every operator and keeps no extra tensor.
    std::shared_ptr<const Plan> plan;
  };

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
  /// The module's graph of that number. The pointer owns nothing, so its use_count() is 0.
  std::shared_ptr<const Graph> subgraph(size_t number) const;

  /// Specializes and plans `graph` for these input shapes, or finds the result in a bounded cache.
  /// `graph` comes from entry(), subgraph() or isolate(). Throws, naming the operator, when the
  /// shapes do not fit.
  Specialization shape(const std::shared_ptr<const Graph>& graph, const std::vector<Shape>& inputs);
  /// Throws unless the model's constants can still be read: see compiler/model_files.h.
  void check_constants() const;
  /// Another plan for the same shapes, such as one that stops early.
  std::shared_ptr<const Plan> plan(const Specialization& shaped, const PlanRequest& request);
  /// Plans `plan.graph` again without rewriting it, so that `request` can keep tensors that the
  /// rewrite added.
  std::shared_ptr<const Plan> replan(const Plan& plan, const PlanRequest& request);

 private:
  struct CacheEntry {
    std::shared_ptr<const Graph> graph;
    std::vector<Shape> inputs;
    Specialization shaped;
  };

  /// A copy of `source` with constants folded. The `overridden` tensors stay variable. A non-null
  /// `weights` shares the results with other shapes of the same graph.
  std::shared_ptr<const Graph> fold(const Graph& source, const std::vector<TensorId>& overridden,
                                    FoldedWeights* weights) const;
  /// Rewrites `folded` for the requested operators, if the options optimize, and plans it.
  std::shared_ptr<const Plan> make(std::shared_ptr<const Graph> folded, const PlanRequest& request,
                                   RoutingState routing);
  /// Makes a plan of `graph` as it is, with its own copy of each mapped constant that a call reads.
  std::shared_ptr<const Plan> finish(std::shared_ptr<const Graph> graph, const PlanRequest& request,
                                     RoutingState routing);

  Model model_;
  /// False when loading has already copied every constant out of the files.
  bool reads_files_;
  CompileOptions options_;
  std::shared_ptr<Scheduler> scheduler_;
  Signature signature_;
  Partitioner partitioner_;
  std::shared_ptr<const Graph> entry_;

  std::mutex mutex_;
  /// By graph, the folded weights that all its shapes share.
  std::map<const Graph*, FoldedWeights> weights_;
  DerivedConstants derived_;
  /// The cache of shape(), with the most recently used first.
  std::list<CacheEntry> recent_;
};

}  // namespace ferrule

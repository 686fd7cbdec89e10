// Cuts one stage out of a graph, and infers its shapes as expressions.
#pragma once

#include "compiler/compiled_graph.h"
#include "compiler/plan.h"

namespace ferrule {

struct StageOptions {
  /// False keeps every dimension a constant unless it depends on data, as a plug-in needs.
  bool has_symbols = true;
  /// Whether shape arithmetic gives way to expressions.
  bool simplifies = true;
  /// Whether the stage's graph has all tensors of the base graph, with their ids. That takes time
  /// for each of them, so it does not suit every stage of a long graph.
  bool keeps_ids = false;
  /// Whether the stage ends at a node that does not fit its inputs' shapes, in place of an error.
  /// Those shapes may be placeholders.
  bool ends_at_misfit = false;
};

struct StageGraph {
  /// Its inputs are the tensors that it reads from the caller or from earlier stages, and its
  /// outputs those that are needed after it.
  Graph graph;
  StageLinks links;
  bool has_misfit = false;
};

/// `view` gives the example. Throws, naming the operator, when its shapes do not fit.
StageGraph cut_stage(const Module& module, const CompiledGraph& base, Stage stage,
                     const ViewTensor& view, const StageOptions& options);

}  // namespace ferrule

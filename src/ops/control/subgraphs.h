// Operators that run subgraphs of the model. graph/calls.h checks their operands against those
// subgraphs and works out their shapes, so infer() leaves the shapes to the run.
#pragma once

#include <cstddef>
#include <vector>

#include "ops/core/context.h"
#include "ops/core/host.h"

namespace ferrule::ops {

/// Runs a subgraph on its inputs.
struct Call {
  size_t graph = 0;

  static std::string_view op_name() noexcept { return "call"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  void run(HostContext& context) const;
};

/// Runs a subgraph without inputs or outputs, the first time only.
struct CallOnce {
  size_t graph = 0;

  static std::string_view op_name() noexcept { return "call_once"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  void run(HostContext& context) const;
};

/// Runs one of two subgraphs on the inputs after the first, which chooses.
struct If {
  size_t then_graph = 0;
  size_t else_graph = 0;

  static std::string_view op_name() noexcept { return "if"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  void run(HostContext& context) const;
};

/// Replaces its inputs by the body's results for as long as the condition holds for them.
struct While {
  size_t condition_graph = 0;
  size_t body_graph = 0;
  /// The body may have more results than inputs. Each further result has an output that stacks its
  /// values from all iterations along a new first axis. These describe those outputs when the loop
  /// runs no iteration.
  std::vector<TensorInfo> stacked;
  /// How many of those, from the last, are vectors of any lengths that are joined end to end.
  size_t joined = 0;

  static std::string_view op_name() noexcept { return "while"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  void run(HostContext& context) const;
};

}  // namespace ferrule::ops

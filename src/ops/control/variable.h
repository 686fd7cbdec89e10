// State that lasts from run to run. A handle is an int32: a position in Variables::slots.
#pragma once

#include <cstdint>
#include <string>

#include "ops/core/context.h"
#include "ops/core/host.h"

namespace ferrule::ops {

struct VariableHandle {
  /// Handles with the same name refer to the same variable, in any subgraph.
  std::string name;
  int32_t slot = 0;

  static std::string_view op_name() noexcept { return "variable_handle"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Input: a handle.
struct ReadVariable {
  /// Whether the value must have the shape that the output declares.
  bool has_fixed_shape = false;

  static std::string_view op_name() noexcept { return "read_variable"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  void run(HostContext& context) const;
};

/// Inputs: a handle and the new value.
struct AssignVariable {
  static std::string_view op_name() noexcept { return "assign_variable"; }
  void infer(InferContext& context) const;
  void run(HostContext& context) const;
};

}  // namespace ferrule::ops

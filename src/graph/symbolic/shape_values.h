#pragma once

#include <string_view>
#include <vector>

#include "graph/symbolic/dim.h"
#include "ops/core/context.h"

namespace ferrule::ops {

/// A small tensor that follows from the shapes of a call, such as the bounds of a slice. It takes
/// the place of the nodes that compute it. It has no inputs, and evaluate() gives the example's
/// values; a step gets those of each call when it is bound.
struct ShapeValues {
  /// As element_bits() in shape_program.h gives them.
  std::vector<Dim> elements;

  static std::string_view op_name() noexcept { return "shape_values"; }
  void list_attributes(Attributes& list) const;
  static void infer(InferContext& context);
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

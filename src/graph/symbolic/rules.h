// Formulas for the dimensions of common ops' results, and for the small values that shapes are
// made of. An op needs none: without one, a probe (shape_program.h) makes each result a new symbol.
// A formula lets later passes see which dimensions are constant and which are equal.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace ferrule {

/// The elements of a small tensor, as element_bits() in shape_program.h gives them.
using Elements = std::vector<Dim>;

/// A node whose own infer() has accepted the example, so that its operands are valid.
struct RuleContext {
  const Graph& graph;
  const Node& node;
  /// The elements of a tensor; nothing unless it is small and follows from constants and shapes.
  std::function<std::optional<Elements>(TensorId)> elements_of;

  bool has_input(size_t i) const noexcept {
    return i < node.inputs.size() && node.inputs[i] != TensorId::none;
  }
  Dims dims(size_t i) const { return graph.dims(node.inputs[i]); }
  std::optional<Elements> elements(size_t i) const { return elements_of(node.inputs[i]); }
};

struct DimsPrediction {
  /// One for each output; empty if there is no formula.
  std::vector<Dims> outputs;
  /// Whether the guards prove the formula right, and the operands valid, for every call.
  bool is_proved = false;
};

DimsPrediction predict_dims(const RuleContext& context);

/// The elements of each output, for a node whose outputs are small and of a fixed shape, and whose
/// inputs have known elements. Empty if there is no formula. Unlike a prediction, this is exact.
std::vector<Elements> derive_elements(const RuleContext& context);

}  // namespace ferrule

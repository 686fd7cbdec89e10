#include "backends/cpu/core/subnormals.h"

#include <algorithm>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/reduction/softmax.h"
#include "ops/spatial/resize_image.h"

namespace ferrule::cpu {
namespace {

enum class Subnormals : uint8_t { are_harmless, slow_it, matter };

Subnormals effect_on(ops::UnaryKind kind) {
  using enum ops::UnaryKind;
  if (kind == ceil || kind == floor || kind == log || kind == rsqrt || kind == sign || kind == sqrt)
    return Subnormals::matter;
  const bool only_picks = kind == abs || kind == neg || kind == relu || kind == relu6 ||
                          kind == relu_0_to_1 || kind == relu_n1_to_1;
  return only_picks ? Subnormals::are_harmless : Subnormals::slow_it;
}

Subnormals effect_on(ops::BinaryKind kind) {
  using enum ops::BinaryKind;
  if (kind == div || kind == pow) return Subnormals::matter;
  return kind == mul || kind == prelu || kind == squared_difference ? Subnormals::slow_it
                                                                    : Subnormals::are_harmless;
}

Subnormals effect_on(const Graph& graph, const Node& node) {
  if (graph.info(node.outputs[0]).dtype != DType::float32) return Subnormals::are_harmless;
  if (const auto* unary = node.op.as<ops::Unary>()) return effect_on(unary->kind);
  if (const auto* binary = node.op.as<ops::Binary>()) {
    // Attention divides its scores by a constant.
    const bool scales =
        binary->kind == ops::BinaryKind::div && graph.tensor(node.inputs[1]).constant;
    return scales ? Subnormals::slow_it : effect_on(binary->kind);
  }
  // A dynamic-range layer divides by the range of its input.
  const bool has_products = macs(node.op, NodeOperands(graph, node).view()) > 0;
  if (has_products && node.inputs.size() > 1 && node.inputs[1] != TensorId::none &&
      graph.info(node.inputs[1]).dtype == DType::int8) {
    return Subnormals::matter;
  }
  return has_products || node.op.is<ops::ResizeImage, ops::Softmax>() ? Subnormals::slow_it
                                                                      : Subnormals::are_harmless;
}

}  // namespace

bool should_flush_subnormals(const Graph& graph, const Step& step) {
  Subnormals effect = Subnormals::are_harmless;
  for (const NodeId id : step.nodes) effect = std::max(effect, effect_on(graph, graph.node(id)));
  return effect == Subnormals::slow_it;
}

}  // namespace ferrule::cpu

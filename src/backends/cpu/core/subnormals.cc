#include "backends/cpu/core/subnormals.h"

#include <algorithm>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/linear/blockwise.h"
#include "ops/linear/matmul.h"
#include "ops/reduction/softmax.h"
#include "ops/sequence/cached_attention.h"
#include "ops/sequence/recurrent_layer.h"
#include "ops/sequence/recurrent_scan.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/resize_image.h"
#include "ops/spatial/transpose_conv.h"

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

/// Listed by name, since an op that compares, as a decision tree does, must see every subnormal.
bool sums_products(const Op& op) {
  using namespace ops;  // NOLINT(google-build-using-namespace)
  return op.is<BatchMatMul, BlockwiseFullyConnected, CachedAttention, Conv, DepthwiseConv,
               FullyConnected, RecurrentLayer, RecurrentScan, TransposeConv>();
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
  if (node.op.is<ops::ResizeImage, ops::Softmax>()) return Subnormals::slow_it;
  if (!sums_products(node.op)) return Subnormals::are_harmless;
  // A dynamic-range layer divides by the range of its input.
  const TensorId weights = node.inputs[1];
  return weights != TensorId::none && graph.info(weights).dtype == DType::int8
             ? Subnormals::matter
             : Subnormals::slow_it;
}

}  // namespace

bool should_flush_subnormals(const Graph& graph, const Step& step) {
  Subnormals effect = Subnormals::are_harmless;
  for (const NodeId id : step.nodes) effect = std::max(effect, effect_on(graph, graph.node(id)));
  return effect == Subnormals::slow_it;
}

}  // namespace ferrule::cpu

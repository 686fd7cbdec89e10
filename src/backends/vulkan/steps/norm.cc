// Norms along the last axis: the ops that are one, and layer and RMS norms as files spell them out.
#include <algorithm>

#include "backends/vulkan/steps/chain.h"
#include "backends/vulkan/steps/elementwise.h"
#include "backends/vulkan/steps/rows.h"
#include "backends/vulkan/steps/step_maker.h"
#include "ops/reduction/normalize.h"
#include "ops/reduction/reduce.h"

namespace ferrule::vulkan {
namespace {

bool is_row_mean(const Graph& graph, const Node& node) {
  const auto* reduce = node.op.as<ops::Reduce>();
  if (reduce == nullptr || reduce->kind != ops::ReduceKind::mean || !reduce->keep_dims)
    return false;
  const int rank = graph.info(node.inputs[0]).shape.rank();
  return rank > 0 && ops::reduced_axes(constant_input(graph, node, 1)->values<int32_t>(), rank) ==
                         1U << (rank - 1);
}

bool is_row_square(const Graph& graph, const Node& node) {
  if (const auto* unary = node.op.as<ops::Unary>()) return unary->kind == ops::UnaryKind::square;
  const auto* binary = node.op.as<ops::Binary>();
  return binary != nullptr && binary->activation == Activation::none &&
         graph.info(node.inputs[0]).shape == graph.info(node.outputs[0]).shape &&
         (is_squaring_power(graph, node) ||
          (binary->kind == ops::BinaryKind::mul && node.inputs[0] == node.inputs[1]));
}

struct Normalization {
  float epsilon;
  int method;
};

/// From the squares of `values` to the quotient of those values and their deviation.
std::optional<Normalization> match_normalization(const StepBuilder& builder, Chain& chain,
                                                 TensorId values) {
  using enum ops::BinaryKind;
  const Graph& graph = builder.graph();
  if (chain.next() == NodeId::none || !is_row_mean(graph, builder.node(chain.next()))) return {};
  chain.take(chain.next());
  const std::optional<float> epsilon = scalar_constant(graph, chain.partner(add));
  if (!epsilon || !chain.keeps_shape()) return {};
  chain.take(chain.next());
  bool is_inverse = chain.take(ops::UnaryKind::rsqrt);
  if (!is_inverse && !chain.take(ops::UnaryKind::sqrt)) return {};
  if (!is_inverse && scalar_constant(graph, chain.partner(div, /*is_right=*/false)) == 1.0F &&
      chain.keeps_shape()) {
    chain.take(chain.next());
    is_inverse = true;
  }
  if (chain.partner(is_inverse ? mul : div, /*is_right=*/false) != values) return {};
  chain.take(chain.next());
  return Normalization{*epsilon, is_inverse ? kTimesInverseDeviation : kDivideByDeviation};
}

/// Takes a following product or sum with a vector along the last axis, and returns that vector.
Operand take_vector(StepBuilder& builder, Chain& chain, ops::BinaryKind kind) {
  const TensorId vector = chain.partner(kind);
  if (vector == TensorId::none || !chain.keeps_shape()) return {};
  const Shape& shape = builder.info(vector).shape;
  if (shape.element_count() != shape.back() ||
      shape.back() != builder.info(chain.end()).shape.back()) {
    return {};
  }
  chain.take(chain.next());
  return builder.input(vector);
}

Refusal refuse_norm(const Candidate& candidate) {
  if (candidate.input(0).dtype != DType::float32) return candidate.refuse_types();
  const auto* response = candidate.node.op.as<ops::ResponseNormalize>();
  if (response != nullptr
          ? response->radius > kMostTurns / 2
          : guard_less(kLongestRow, candidate.graph.dims(candidate.node.inputs[0]).back())) {
    return "its rows are too long for a shader's loops";
  }
  return std::nullopt;
}

std::string make_norm(StepBuilder& builder, const Node& node) {
  const Operand to = builder.output(node.outputs[0]);
  if (const auto* l2 = node.op.as<ops::L2Normalize>()) {
    dispatch_rows(builder, {{"norm"}, {flag(false), kDivideByLength}, {to}}, node.inputs[0],
                  l2->least_length);
    return "l2 norm";
  }
  const auto& op = node.op.get<ops::ResponseNormalize>();
  const ResponseNormParameters p{narrow(to.elements),
                                 narrow(builder.info(node.inputs[0]).shape.back()),
                                 op.radius,
                                 op.bias,
                                 op.alpha,
                                 op.beta};
  builder.dispatch({{"response_norm"},
                    {},
                    {to, builder.input(node.inputs[0])},
                    parameter_bytes(p),
                    groups_for(divide_up(to.elements, 4)),
                    8 * int64_t{op.radius} + 4});
  return "response norm";
}

}  // namespace

std::optional<std::string> fuse_norm(StepBuilder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  const bool centres = is_row_mean(graph, node);
  if (!centres && !is_row_square(graph, node)) return {};
  const TensorId input = node.inputs[0];
  if (builder.info(input).dtype != DType::float32) return {};
  Chain chain(builder, node.outputs[0]);
  TensorId values = input;
  if (centres) {
    if (chain.partner(ops::BinaryKind::sub, /*is_right=*/false) != input) return {};
    chain.take(chain.next());
    values = chain.end();
    // Only the square and, last, the quotient may read the centred values.
    const std::span<const NodeId> readers = builder.readers(values);
    if (readers.size() < 2 || readers[readers.size() - 2] != readers[0] ||
        !is_row_square(graph, builder.node(readers[0]))) {
      return {};
    }
    chain.take(readers[0]);
  }
  const std::optional<Normalization> norm = match_normalization(builder, chain, values);
  if (!norm || !builder.is_at_most(input, -1, kLongestRow)) return {};
  const Operand scale = take_vector(builder, chain, ops::BinaryKind::mul);
  const Operand shift = take_vector(builder, chain, ops::BinaryKind::add);
  chain.claim();
  dispatch_rows(builder,
                {{"norm"},
                 {flag(centres), norm->method, flag(scale.elements > 0), flag(shift.elements > 0)},
                 {builder.output(chain.end()), {}, scale, shift}},
                input, norm->epsilon);
  return centres ? "layer norm" : "rms norm";
}

const StepMaker kNorms = {
    [](const Op& op) { return op.is<ops::L2Normalize, ops::ResponseNormalize>(); }, refuse_norm,
    make_norm};

}  // namespace ferrule::vulkan

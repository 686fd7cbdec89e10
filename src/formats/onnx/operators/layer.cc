// Matrix products, normalisations and losses.
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/layers.h"
#include "ops/linear/determinant.h"
#include "ops/reduction/normalize.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)
using ops::ReduceKind;

constexpr float kNormEpsilon = 1e-5F;

Terms mat_mul(Source& node) { return matmul(node.input(0), node.input(1)); }

Terms gemm(Source& node) {
  return general_product(node, node.input(0), node.input(1), node.optional_input(2),
                         node.real("beta", 1));
}

/// Gathers a copy of the matrices that each row has chosen, and multiplies the row by them.
Terms grouped_mat_mul(Source& node) {
  const Term choices = node.input(2);
  const Term products = matmul(unsqueeze(node.input(0), {1, 2}), gather(node.input(1), choices, 0),
                               {.transpose_right = node.flag("transB")});
  const Term bias = node.optional_input(3);
  return bias ? squeeze(products, {2}) + gather(bias, choices, 0) : squeeze(products, {2});
}

Terms einstein_sum(Source& node) { return einsum(node.text("equation"), node.inputs()); }

Term hardmax(Term x, int64_t axis) {
  const auto later_axes = static_cast<size_t>(x.rank() - 1 - x.axis(axis));
  const Term places = reshape(iota(dimension(x, axis)), {-1, std::vector<int64_t>(later_axes, 1)});
  return cast(equal(unsqueeze(arg_max(x, axis), {x.axis(axis)}), places), x.dtype());
}

template <Term (*kFunction)(Term, int64_t)>
Terms row_function(Source& node) {
  return along_axis(kFunction, node.input(0), node.integer("axis", node.opset() < 13 ? 1 : -1),
                    node.opset());
}

Terms batch_normalization(Source& node) {
  node.ignore("momentum");
  if (node.flag("training_mode")) fail(ErrorCode::unsupported, "it is in training mode");
  const Term x = node.input(0);
  const BatchStatistics statistics{node.input(1), node.input(2), node.input(3), node.input(4)};
  const float epsilon = node.real("epsilon", kNormEpsilon);
  if (node.flag("spatial", true)) return batch_norm(x, statistics, epsilon, x.rank() == 1 ? 0 : 1);
  // Each element of a sample has statistics of its own, and so counts as a channel.
  const Term rows = reshape(x, {dimension(x, 0), element_count(x, 1)});
  return reshape(batch_norm(rows, statistics, epsilon), {dimensions(x)});
}

Terms instance_normalization(Source& node) {
  return instance_norm(node.input(0), node.input(1), node.input(2),
                       node.real("epsilon", kNormEpsilon));
}

Terms layer_normalization(Source& node) {
  const DType stash = node.dtype("stash_type", DType::float32);
  const Standardized result =
      layer_norm(node.input(0), node.input(1), node.optional_input(2), node.integer("axis", -1),
                 node.real("epsilon", kNormEpsilon));
  return {result.values, cast(result.mean, stash), cast(result.inverse_deviation, stash)};
}

Terms rms_normalization(Source& node) {
  node.ignore("stash_type");
  const Term scale = node.input(1);
  return cast(
      rms_norm(node.input(0), scale, node.integer("axis", -1), node.real("epsilon", kNormEpsilon)),
      scale.dtype());
}

Terms group_normalization(Source& node) {
  node.ignore("stash_type");
  const Term x = node.input(0);
  const int64_t groups = node.integer("num_groups");
  // Before opset 21 there is a scale and a bias for each group.
  const auto per_channel = [&](Term values) {
    if (node.opset() >= 21 || groups < 1) return values;
    const Term channels = dimension(x, 1);
    return gather(values, iota(channels) * dimension(values, 0) / channels, 0);
  };
  return group_norm(x, per_channel(node.input(1)), per_channel(node.input(2)), groups,
                    node.real("epsilon", kNormEpsilon));
}

Terms mean_variance_normalization(Source& node) {
  const Term x = widen(node.input(0));
  std::vector<int64_t> axes = node.integers("axes", {0, 2, 3});
  // These two attributes are from before opset 9, when the operator was experimental.
  if (node.flag("across_channels")) axes.clear();
  if (axes.empty()) axes = axis_range(0, x.rank());
  const Term deviations = x - reduce(ReduceKind::mean, x, axes, true);
  if (!node.flag("normalize_variance", true)) return cast(deviations, node.input(0).dtype());
  const Term standard_deviation = sqrt(reduce(ReduceKind::mean, square(deviations), axes, true));
  return cast(deviations / (standard_deviation + node.real("epsilon", 1e-9F)),
              node.input(0).dtype());
}

Terms lp_normalization(Source& node) {
  const Term x = widen(node.input(0));
  const int64_t exponent = node.integer("p", 2);
  if (exponent != 1 && exponent != 2) fail(ErrorCode::unsupported, "its p is {}", exponent);
  const Term total =
      reduce(ReduceKind::sum, exponent == 1 ? abs(x) : square(x), {node.integer("axis", -1)}, true);
  const Term norm = exponent == 1 ? total : sqrt(total);
  return cast(x / select(equal(norm, 0), 1, norm), node.input(0).dtype());
}

Terms local_response_normalization(Source& node) {
  const int64_t size = node.integer("size");
  if (size < 1 || size % 2 == 0 || size > 1 << 20) {
    fail(ErrorCode::unsupported, "its size is {} and must be odd", size);
  }
  const ops::ResponseNormalize op{static_cast<int32_t>(size / 2), node.real("bias", 1),
                                  node.real("alpha", 1e-4F) / static_cast<float>(size),
                                  node.real("beta", 0.75F)};
  const Term x = channels_last(widen(node.input(0)));
  return cast(channels_first(node.builder().add(op, {x}, x.info())), node.input(0).dtype());
}

/// The negative log-likelihood of `scores` [N, C, ...], with input 1 as the targets and input 2 as
/// the class weights.
Term likelihood_loss(Source& node, Term scores) {
  Term targets = cast(node.input(1), DType::int64);
  Term ignored;
  if (node.has("ignore_index")) {
    ignored = equal(targets, node.builder().integer(node.integer("ignore_index")));
    targets = select(ignored, 0, targets);
  }
  Term losses = -squeeze(gather_elements(scores, unsqueeze(targets, {1}), 1), {1});
  Term weights = fill({dimensions(targets)}, node.builder().scalar(1, scores.dtype()));
  if (const Term per_class = node.optional_input(2)) {
    weights = gather(widen(per_class), targets, 0);
    losses = losses * weights;
  }
  if (ignored) {
    losses = select(ignored, 0, losses);
    weights = select(ignored, 0, weights);
  }
  const size_t reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction == 2) return losses;
  const auto total = [](Term x) {
    return reduce(ReduceKind::sum, x, axis_range(0, x.rank()), false);
  };
  return reduction == 1 ? total(losses) : total(losses) / total(weights);
}

Terms negative_log_likelihood(Source& node) {
  return cast(likelihood_loss(node, widen(node.input(0))), node.input(0).dtype());
}

Terms softmax_cross_entropy(Source& node) {
  const DType dtype = node.input(0).dtype();
  const Term scores = log_softmax(widen(node.input(0)), 1);
  return {cast(likelihood_loss(node, scores), dtype), cast(scores, dtype)};
}

Terms determinant(Source& node) {
  const Term x = cast(node.input(0), DType::float64);
  const PartialInfo info = x.has_rank() ? PartialInfo::of_rank(x.dtype(), x.rank() - 2) : x.info();
  return cast(node.builder().add(ops::Determinant{}, {x}, info), node.input(0).dtype());
}

constexpr std::array kLayerOperators = {
    LoweringRule{"Det", determinant},
    LoweringRule{"BatchNormalization", batch_normalization},
    LoweringRule{"Einsum", einstein_sum},
    LoweringRule{"Gemm", gemm},
    LoweringRule{"GroupNormalization", group_normalization},
    LoweringRule{"GroupedMatMul", grouped_mat_mul},
    LoweringRule{"Hardmax", row_function<hardmax>},
    LoweringRule{"InstanceNormalization", instance_normalization},
    LoweringRule{"LRN", local_response_normalization},
    LoweringRule{"LayerNormalization", layer_normalization},
    LoweringRule{"LogSoftmax", row_function<log_softmax>},
    LoweringRule{"LpNormalization", lp_normalization},
    LoweringRule{"MatMul", mat_mul},
    LoweringRule{"MeanVarianceNormalization", mean_variance_normalization},
    LoweringRule{"NegativeLogLikelihoodLoss", negative_log_likelihood},
    LoweringRule{"RMSNormalization", rms_normalization},
    // ONNX Runtime's name for RMSNormalization, from before it was standard.
    LoweringRule{"SimplifiedLayerNormalization", rms_normalization},
    LoweringRule{"Softmax", row_function<softmax>},
    LoweringRule{"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
};

}  // namespace

Term along_axis(Term (*function)(Term, int64_t), Term x, int64_t axis, int64_t opset) {
  if (opset >= 13 || axis == -1 || x.axis(axis) == x.rank() - 1) return function(x, axis);
  const Term rows = reshape(x, {element_count(x, 0, axis), element_count(x, axis)});
  return reshape(function(rows, -1), {dimensions(x)});
}

Term general_product(Source& node, Term a, Term b, Term c, float beta) {
  const Product product{node.flag("transA"), node.flag("transB")};
  const float alpha = node.real("alpha", 1);
  if (!is_float(a.dtype()) && (alpha != 1 || (beta != 0 && beta != 1))) {
    fail(ErrorCode::unsupported, "it scales a product of integers");
  }
  Term bias = c && beta != 0 ? widen(c) : Term();
  if (bias && beta != 1) bias = bias * beta;
  if (alpha == 1) return cast(matmul(widen(a), widen(b), product, bias), a.dtype());
  const Term scaled = matmul(widen(a), widen(b), product) * alpha;
  return cast(bias ? scaled + bias : scaled, a.dtype());
}

std::span<const LoweringRule> layer_operators() { return kLayerOperators; }

}  // namespace ferrule::onnx

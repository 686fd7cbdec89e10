// Activation functions.
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/source.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

using ops::UnaryKind;

/// Applies a formula to the first input, in float32 if that is float16.
template <Term (*kFormula)(Source&, Term)>
Terms activation(Source& node) {
  const Term x = node.input(0);
  return cast(kFormula(node, widen(x)), x.dtype());
}

/// As activation(), and multiplies by the second input.
template <Term (*kFormula)(Source&, Term)>
Terms gated(Source& node) {
  const Term x = node.input(0);
  return cast(kFormula(node, widen(x)) * widen(node.input(1)), x.dtype());
}

Term times(Term x, float factor) { return factor == 1 ? x : x * factor; }

Term scaled_elu(Term x, float alpha) {
  const Term plain = unary(UnaryKind::elu, x);
  return alpha == 1 ? plain : select(x < 0, plain * alpha, x);
}

Term elu(Source& node, Term x) { return scaled_elu(x, node.real("alpha", 1.0F)); }

Term selu(Source& node, Term x) {
  return scaled_elu(x, node.real("alpha", 1.6732632F)) * node.real("gamma", 1.050701F);
}

Term celu(Source& node, Term x) {
  const float alpha = node.real("alpha", 1.0F);
  return maximum(x, 0) + minimum(unary(UnaryKind::expm1, x / alpha) * alpha, 0);
}

Term gelu(Source& node, Term x) {
  const bool approximates = node.choice("approximate", {"none", "tanh"}) == 1;
  return unary(approximates ? UnaryKind::gelu_tanh : UnaryKind::gelu, x);
}

/// ONNX Runtime's optimiser writes these GELU operators, with or without a bias.
template <UnaryKind kKind>
Term biased_gelu(Source& node, Term x) {
  const Term bias = node.optional_input(1);
  return unary(kKind, bias ? x + widen(bias) : x);
}

Term hard_sigmoid(Source& node, Term x) {
  return clamp(x * node.real("alpha", 0.2F) + node.real("beta", 0.5F), 0, 1);
}

Term hard_swish(Source& /*node*/, Term x) { return unary(UnaryKind::hard_swish, x); }

Term leaky_relu(Source& node, Term x) {
  return unary(UnaryKind::leaky_relu, x, node.real("alpha", 0.01F));
}

Term mish(Source& /*node*/, Term x) { return x * tanh(softplus(x)); }

Term relu(Source& /*node*/, Term x) {
  return is_float(x.dtype()) ? unary(UnaryKind::relu, x) : maximum(x, 0);
}

Term shrink(Source& node, Term given) {
  const Term x = is_float(given.dtype()) ? given : cast(given, DType::float64);
  const float bias = node.real("bias", 0.0F);
  const float threshold = node.real("lambd", 0.5F);
  return select(x < -threshold, x + bias, select(x > threshold, x - bias, 0));
}

Term sigmoid(Source& /*node*/, Term x) { return logistic(x); }

Term smooth_relu(Source& /*node*/, Term x) { return softplus(x); }

Term softsign(Source& /*node*/, Term x) { return x / (abs(x) + 1); }

Term swish(Source& node, Term x) { return x * logistic(times(x, node.real("alpha", 1.0F))); }

Term quick_gelu(Source& node, Term x) { return x * logistic(times(x, node.real("alpha", 1.702F))); }

Term thresholded_relu(Source& node, Term x) { return select(x > node.real("alpha", 1.0F), x, 0); }

Terms prelu(Source& node) { return binary(ops::BinaryKind::prelu, node.input(0), node.input(1)); }

Terms dropout(Source& node) {
  node.ignore("seed");
  node.ignore("ratio");
  const Term x = node.input(0);
  const Term ratio = node.optional_input(1);
  const Term training = node.optional_input(2);
  if (training && training.number() != 0.0 && !(ratio && ratio.number() == 0.0)) {
    fail(ErrorCode::unsupported, "it may be in training mode; export the model for inference");
  }
  if (!node.wants(1)) return x;
  return {x, fill({dimensions(x)},
                  node.builder().scalar(1, node.opset() < 10 ? x.dtype() : DType::boolean))};
}

constexpr std::array kActivationOperators = {
    LoweringRule{"Celu", activation<celu>},
    LoweringRule{"Dropout", dropout},
    LoweringRule{"Elu", activation<elu>},
    LoweringRule{"GeGLU", gated<gelu>},
    LoweringRule{"Gelu", activation<gelu>},
    LoweringRule{"HardSigmoid", activation<hard_sigmoid>},
    LoweringRule{"HardSwish", activation<hard_swish>},
    LoweringRule{"LeakyRelu", activation<leaky_relu>},
    LoweringRule{"Mish", activation<mish>},
    LoweringRule{"PRelu", prelu},
    LoweringRule{"Relu", activation<relu>},
    LoweringRule{"Selu", activation<selu>},
    LoweringRule{"Shrink", activation<shrink>},
    LoweringRule{"Sigmoid", activation<sigmoid>},
    LoweringRule{"Softplus", activation<smooth_relu>},
    LoweringRule{"Softsign", activation<softsign>},
    LoweringRule{"SwiGLU", gated<swish>},
    LoweringRule{"Swish", activation<swish>},
    LoweringRule{"ThresholdedRelu", activation<thresholded_relu>},
    LoweringRule{"com.microsoft.BiasGelu", activation<biased_gelu<UnaryKind::gelu>>},
    LoweringRule{"com.microsoft.FastGelu", activation<biased_gelu<UnaryKind::gelu_tanh>>},
    LoweringRule{"com.microsoft.Gelu", activation<gelu>},
    LoweringRule{"com.microsoft.QuickGelu", activation<quick_gelu>},
};

}  // namespace

std::span<const LoweringRule> activation_operators() { return kActivationOperators; }

}  // namespace ferrule::onnx

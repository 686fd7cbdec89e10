// Activation functions.
#include <algorithm>
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/layers.h"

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

using Formula = Term (*)(const ReadParameter&, Term);

/// As activation(), for a formula that needs only its parameters, which are the node's attributes.
template <Formula kFormula>
Terms by_formula(Source& node) {
  const Term x = node.input(0);
  const auto attribute = [&](std::string_view name, float otherwise) {
    return node.real(name, otherwise);
  };
  return cast(kFormula(attribute, widen(x)), x.dtype());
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

Term elu(const ReadParameter& parameter, Term x) { return scaled_elu(x, parameter("alpha", 1.0F)); }

Term selu(const ReadParameter& parameter, Term x) {
  return scaled_elu(x, parameter("alpha", 1.6732632F)) * parameter("gamma", 1.050701F);
}

Term celu(const ReadParameter& parameter, Term x) {
  const float alpha = parameter("alpha", 1.0F);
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

Term hard_sigmoid(const ReadParameter& parameter, Term x) {
  return clamp(x * parameter("alpha", 0.2F) + parameter("beta", 0.5F), 0, 1);
}

Term hard_swish(const ReadParameter& /*parameter*/, Term x) {
  return unary(UnaryKind::hard_swish, x);
}

Term leaky_relu(const ReadParameter& parameter, Term x) {
  return unary(UnaryKind::leaky_relu, x, parameter("alpha", 0.01F));
}

Term mish(const ReadParameter& /*parameter*/, Term x) { return x * tanh(softplus(x)); }

Term relu(const ReadParameter& /*parameter*/, Term x) {
  return is_float(x.dtype()) ? unary(UnaryKind::relu, x) : maximum(x, 0);
}

Term shrink(const ReadParameter& parameter, Term given) {
  const Term x = is_float(given.dtype()) ? given : cast(given, DType::float64);
  const float bias = parameter("bias", 0.0F);
  const float threshold = parameter("lambd", 0.5F);
  return select(x < -threshold, x + bias, select(x > threshold, x - bias, 0));
}

Term sigmoid(const ReadParameter& /*parameter*/, Term x) { return logistic(x); }

Term smooth_relu(const ReadParameter& /*parameter*/, Term x) { return softplus(x); }

Term softsign(const ReadParameter& /*parameter*/, Term x) { return x / (abs(x) + 1); }

Term swish(Source& node, Term x) { return x * logistic(times(x, node.real("alpha", 1.0F))); }

Term quick_gelu(Source& node, Term x) { return x * logistic(times(x, node.real("alpha", 1.702F))); }

Term thresholded_relu(const ReadParameter& parameter, Term x) {
  return select(x > parameter("alpha", 1.0F), x, 0);
}

Term hyperbolic_tangent(const ReadParameter& /*parameter*/, Term x) { return tanh(x); }

// The next four were experimental operators until opset 10. ONNX Runtime still runs them.

Term affine_map(const ReadParameter& parameter, Term x) {
  return x * parameter("alpha", 1) + parameter("beta", 0);
}

Term scaled_tanh(const ReadParameter& parameter, Term x) {
  return tanh(x * parameter("beta", 1)) * parameter("alpha", 1);
}

Term scaled_softplus(const ReadParameter& parameter, Term x) {
  return softplus(x * parameter("beta", 1)) * parameter("alpha", 1);
}

Term scale_image(Source& node, Term x) {
  const Term scaled = x * node.real("scale", 1);
  const std::vector<float> bias = node.reals("bias");
  if (bias.empty()) return scaled;
  return scaled +
         cast(node.builder().constant(Tensor::from_values<float>({std::ssize(bias), 1, 1}, bias)),
              x.dtype());
}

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
    LoweringRule{"Affine", by_formula<affine_map>},
    LoweringRule{"Celu", by_formula<celu>},
    LoweringRule{"Dropout", dropout},
    LoweringRule{"Elu", by_formula<elu>},
    LoweringRule{"GeGLU", gated<gelu>},
    LoweringRule{"Gelu", activation<gelu>},
    LoweringRule{"HardSigmoid", by_formula<hard_sigmoid>},
    LoweringRule{"HardSwish", by_formula<hard_swish>},
    LoweringRule{"ImageScaler", activation<scale_image>},
    LoweringRule{"LeakyRelu", by_formula<leaky_relu>},
    LoweringRule{"Mish", by_formula<mish>},
    LoweringRule{"PRelu", prelu},
    LoweringRule{"ParametricSoftplus", by_formula<scaled_softplus>},
    LoweringRule{"Relu", by_formula<relu>},
    LoweringRule{"ScaledTanh", by_formula<scaled_tanh>},
    LoweringRule{"Selu", by_formula<selu>},
    LoweringRule{"Shrink", by_formula<shrink>},
    LoweringRule{"Sigmoid", by_formula<sigmoid>},
    LoweringRule{"Softplus", by_formula<smooth_relu>},
    LoweringRule{"Softsign", by_formula<softsign>},
    LoweringRule{"SwiGLU", gated<swish>},
    LoweringRule{"Swish", activation<swish>},
    LoweringRule{"ThresholdedRelu", by_formula<thresholded_relu>},
    LoweringRule{"com.microsoft.BiasGelu", activation<biased_gelu<UnaryKind::gelu>>},
    LoweringRule{"com.microsoft.FastGelu", activation<biased_gelu<UnaryKind::gelu_tanh>>},
    LoweringRule{"com.microsoft.Gelu", activation<gelu>},
    LoweringRule{"com.microsoft.QuickGelu", activation<quick_gelu>},
};

struct NamedFormula {
  std::string_view type;
  Formula formula;
};

constexpr auto kFusedFormulas = std::to_array<NamedFormula>({
    {"Celu", celu},
    {"Elu", elu},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", hard_swish},
    {"LeakyRelu", leaky_relu},
    {"ParametricSoftplus", scaled_softplus},
    {"Relu", relu},
    {"ScaledTanh", scaled_tanh},
    {"Selu", selu},
    {"Sigmoid", sigmoid},
    {"Softplus", smooth_relu},
    {"Softsign", softsign},
    {"Tanh", hyperbolic_tangent},
    {"ThresholdedRelu", thresholded_relu},
});

}  // namespace

Term apply_activation(std::string_view type, Term x, const ReadParameter& parameter) {
  const auto found = std::ranges::find(kFusedFormulas, type, &NamedFormula::type);
  if (found == kFusedFormulas.end()) {
    fail(ErrorCode::unsupported, "its activation, {}, is not implemented", quote(type));
  }
  return cast(found->formula(parameter, widen(x)), x.dtype());
}

std::span<const LoweringRule> activation_operators() { return kActivationOperators; }

}  // namespace ferrule::onnx

// Exporters write GELU and hard swish as half a dozen operators, in many orders. Instead of
// matching each pattern, this pass reduces a run of elementwise nodes with one input to a normal
// form, and compares that with the known activations.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "passes/rewriter.h"

namespace ferrule::passes {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr size_t kMostNodes = 16;

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;
constexpr Cubic kOne{1};

bool is_constant(const Cubic& cubic) { return cubic[1] == 0 && cubic[2] == 0 && cubic[3] == 0; }

/// offset + scale * f(argument), where f is erf, tanh or a clamp.
struct Gate {
  std::optional<UnaryKind> curve;
  ops::Range<double> range{-kInfinity, kInfinity};
  Cubic argument{};
  double scale = 1;
  double offset = 0;
};

/// The normal form of a function of x: `factor`, times `gate` if there is one.
struct Form {
  Cubic factor = kOne;
  std::optional<Gate> gate;

  bool is_number() const { return !gate && is_constant(factor); }
};

std::optional<Form> times(const Form& a, const Form& b) {
  if (a.gate && b.gate) return {};
  Form product{{}, a.gate ? a.gate : b.gate};
  for (size_t i = 0; i < kOne.size(); ++i) {
    for (size_t j = 0; j < kOne.size(); ++j) {
      if (a.factor[i] == 0 || b.factor[j] == 0) continue;
      if (i + j >= kOne.size()) return {};
      product.factor[i + j] += a.factor[i] * b.factor[j];
    }
  }
  if (product.gate && is_constant(product.factor)) {
    product.gate->scale *= product.factor[0];
    product.gate->offset *= product.factor[0];
    product.factor = kOne;
  }
  return product;
}

std::optional<Form> plus(Form a, Form b) {
  if (b.gate) std::swap(a, b);
  if (!a.gate) {
    for (size_t i = 0; i < kOne.size(); ++i) a.factor[i] += b.factor[i];
    return a;
  }
  if (a.factor != kOne || !b.is_number()) return {};
  a.gate->offset += b.factor[0];
  return a;
}

std::optional<Form> clamped(std::optional<Form> form, double low, double high) {
  if (!form || (low == -kInfinity && high == kInfinity)) return form;
  if (!form->gate) return Form{kOne, Gate{.range = {low, high}, .argument = form->factor}};
  Gate& gate = *form->gate;
  if (form->factor != kOne || gate.curve || gate.scale != 1 || gate.offset != 0) return {};
  const ops::Range<double> outer{low, high};
  gate.range = {outer.clamp(gate.range.min), outer.clamp(gate.range.max)};
  return form;
}

std::optional<Form> apply(UnaryKind kind, const Form& x) {
  switch (kind) {
    case UnaryKind::relu:
      return clamped(x, 0, kInfinity);
    case UnaryKind::relu6:
      return clamped(x, 0, 6);
    case UnaryKind::relu_0_to_1:
      return clamped(x, 0, 1);
    case UnaryKind::square:
      return times(x, x);
    case UnaryKind::erf:
    case UnaryKind::tanh:
      if (x.gate) return {};
      return Form{kOne, Gate{.curve = kind, .argument = x.factor}};
    default:
      return {};
  }
}

std::optional<Form> apply(BinaryKind kind, Form a, Form b) {
  if (kind == BinaryKind::add) return plus(a, b);
  if (kind == BinaryKind::mul) return times(a, b);
  if (a.is_number() && (kind == BinaryKind::maximum || kind == BinaryKind::minimum))
    std::swap(a, b);
  if (!b.is_number()) return {};
  const double number = b.factor[0];
  if (kind == BinaryKind::div && number != 0) return times(a, {{1 / number}});
  if (kind == BinaryKind::maximum) return clamped(a, number, kInfinity);
  if (kind == BinaryKind::minimum) return clamped(a, -kInfinity, number);
  if (kind != BinaryKind::pow || (number != 2 && number != 3)) return {};
  const std::optional<Form> square = times(a, a);
  return square && number == 3 ? times(*square, a) : square;
}

/// Allows for constants that were written with only seven digits.
bool is_near(double value, double wanted) {
  return std::abs(value - wanted) <= 5e-7 * std::abs(wanted);
}

std::optional<UnaryKind> activation_of(const Form& form) {
  const double k = form.factor[1];
  if (!form.gate || form.factor != Cubic{0, k}) return {};
  const auto [curve, range, argument, scale, offset] = *form.gate;
  const auto argument_is = [&inner = argument](const Cubic& wanted) {
    return std::ranges::equal(inner, wanted, is_near);
  };
  if (!curve) {
    const bool is_ramp = is_near(k * (offset + scale * range.min), 0) &&
                         is_near(k * (offset + scale * range.max), 1) &&
                         argument_is({(0.5 / k - offset) / scale, 1 / (6 * k * scale)});
    return is_ramp ? std::optional(UnaryKind::hard_swish) : std::nullopt;
  }
  if (!is_near(k * scale, 0.5) || !is_near(k * offset, 0.5)) return {};
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (curve == UnaryKind::erf && argument_is({0, 1 / std::numbers::sqrt2})) return UnaryKind::gelu;
  if (curve == UnaryKind::tanh && argument_is({0, kSlope, 0, 0.044715 * kSlope})) {
    return UnaryKind::gelu_tanh;
  }
  return {};
}

/// Finds the normal form of a node's result, working back through the tensors that nothing else
/// reads. Collects the nodes that it visits, and their one computed input.
class FormReader {
 public:
  explicit FormReader(const Rewriter& rewriter) : rewriter_(rewriter) {}

  std::optional<Form> read(const Node& node) {
    if (nodes.size() == kMostNodes) return {};
    nodes.push_back(&node);
    const std::optional<Form> a = read(node.inputs[0]);
    if (!a) return {};
    if (const auto* unary = node.op.as<ops::Unary>()) return apply(unary->kind, *a);
    const std::optional<Form> b = read(node.inputs[1]);
    if (!b) return {};
    const auto& binary = node.op.get<ops::Binary>();
    const ops::Range<float> range = ops::activation_range(binary.activation);
    return clamped(apply(binary.kind, *a, *b), range.min, range.max);
  }

  std::vector<const Node*> nodes;
  TensorId input = TensorId::none;

 private:
  std::optional<Form> read(TensorId id) {
    if (const ConstantValue value = rewriter_.constant(id)) {
      if (value.info().shape.element_count() != 1 || !std::isfinite(value->values<float>()[0]))
        return {};
      return Form{{value->values<float>()[0]}};
    }
    const Node* producer = rewriter_.private_producer(id);
    if (producer != nullptr && producer->op.is<ops::Unary, ops::Binary>()) return read(*producer);
    if (input != TensorId::none && input != id) return {};
    input = id;
    return Form{{0, 1}};
  }

  const Rewriter& rewriter_;
};

bool is_square(const Rewriter& rewriter, const Node& power) {
  const ConstantValue exponent = rewriter.constant(power.inputs[1]);
  return exponent && exponent.info().shape.element_count() == 1 &&
         exponent->values<float>()[0] == 2 &&
         rewriter.info(power.inputs[0]) == rewriter.info(power.outputs[0]);
}

}  // namespace

void recognize_activations(Rewriter& rewriter) {
  for (const Node* node : rewriter.nodes()) {
    const auto* binary = node->op.as<ops::Binary>();
    if (binary == nullptr || binary->activation != Activation::none) continue;
    const TensorInfo& result = rewriter.info(node->outputs[0]);
    if (result.dtype != DType::float32) continue;
    if (binary->kind == BinaryKind::pow && is_square(rewriter, *node)) {
      rewriter.merge({&node, 1}, ops::Unary{UnaryKind::square}, {node->inputs[0]});
    }
    if (binary->kind != BinaryKind::mul && binary->kind != BinaryKind::div) continue;
    FormReader reader(rewriter);
    const std::optional<Form> form = reader.read(*node);
    const std::optional<UnaryKind> kind = form ? activation_of(*form) : std::nullopt;
    if (!kind || rewriter.info(reader.input) != result) continue;
    std::ranges::sort(reader.nodes);
    rewriter.merge(reader.nodes, ops::Unary{*kind}, {reader.input});
  }
}

}  // namespace ferrule::passes

#include "backends/vulkan/steps/epilogue.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "ops/elementwise/binary.h"

namespace ferrule::vulkan {
namespace {

/// Other functions keep a step of their own, where `diff` can see them overflow a half.
constexpr std::array kActivations = {kElu,       kGelu,     kGeluTanh, kHardSwish,
                                     kLeakyRelu, kLogistic, kTanh};

class Claimer {
 public:
  Claimer(StepBuilder& builder, Ending& ending) : builder_(builder), ending_(ending) {}

  void claim_bias() {
    const bool is_clamped = std::isfinite(ending_.limits.low) || std::isfinite(ending_.limits.high);
    const ops::Binary* add = next_binary(ops::BinaryKind::add);
    if (ending_.bias || is_clamped || add == nullptr) return;
    ending_.bias = channel_constant(other_operand());
    if (!ending_.bias) return;
    ending_.limits = limits_of(add->activation, result());
    claim(next(), "");
  }

  void claim_clamps(Limits& limits) {
    while (const auto* unary = builder_.as<ops::Unary>(next())) {
      const std::optional<Function> function = function_of(unary->kind);
      if (!function || function->code != kIdentity) return;
      limits.low = std::clamp(limits.low, function->limits.low, function->limits.high);
      limits.high = std::clamp(limits.high, function->limits.low, function->limits.high);
      claim(next(), "");
    }
  }

  void claim_residual() {
    const ops::Binary* add = next_binary(ops::BinaryKind::add);
    if (add == nullptr || builder_.info(other_operand()).shape != result().shape) return;
    ending_.residual = other_operand();
    ending_.residual_limits = limits_of(add->activation, result());
    claim(next(), " +add");
    claim_clamps(ending_.residual_limits);
  }

  void claim_activation() {
    const auto* unary = builder_.as<ops::Unary>(next());
    if (unary == nullptr) return;
    const std::optional<Function> function = function_of(unary->kind);
    if (!function || std::ranges::count(kActivations, function->code) == 0) return;
    ending_.function = function->code;
    ending_.alpha = unary->alpha;
    claim(next(), " +activation");
  }

  void claim_prelu() {
    const ops::Binary* prelu = next_binary(ops::BinaryKind::prelu);
    if (prelu == nullptr || prelu->activation != Activation::none) return;
    ending_.slopes = channel_constant(builder_.node(next()).inputs[1]);
    if (!ending_.slopes) return;
    ending_.function = kChannelPrelu;
    claim(next(), " +prelu");
  }

  /// x * logistic(x).
  void claim_swish() {
    const std::span<const NodeId> readers = builder_.readers(ending_.result);
    if (readers.size() != 2) return;
    const auto* gate = builder_.as<ops::Unary>(readers[0]);
    const auto* product = builder_.as<ops::Binary>(readers[1]);
    if (gate == nullptr || gate->kind != ops::UnaryKind::logistic || product == nullptr ||
        product->kind != ops::BinaryKind::mul || product->activation != Activation::none ||
        builder_.sole_reader(builder_.node(readers[0]).outputs[0]) != readers[1]) {
      return;
    }
    ending_.function = kSwish;
    claim(readers[0], "");
    claim(readers[1], " +swish");
  }

 private:
  const TensorInfo& result() const { return builder_.info(ending_.result); }
  NodeId next() const { return builder_.sole_reader(ending_.result); }

  void claim(NodeId id, const char* suffix) {
    ending_.result = builder_.claim(id);
    ending_.suffix += suffix;
  }

  /// The next node, if it is of this kind and keeps the result's shape.
  const ops::Binary* next_binary(ops::BinaryKind kind) const {
    const auto* binary = builder_.as<ops::Binary>(next());
    const bool fits = binary != nullptr && binary->kind == kind &&
                      builder_.info(builder_.node(next()).outputs[0]).shape == result().shape;
    return fits ? binary : nullptr;
  }

  TensorId other_operand() const {
    const std::vector<TensorId>& inputs = builder_.node(next()).inputs;
    return inputs[inputs[0] == ending_.result ? 1 : 0];
  }

  /// Null unless `id` is a constant that varies along the last axis at most.
  std::shared_ptr<const Tensor> channel_constant(TensorId id) const {
    const Shape& shape = builder_.info(id).shape;
    const bool fits = shape.rank() == 0 || shape.element_count() == shape.back();
    return fits ? builder_.graph().tensor(id).constant : nullptr;
  }

  StepBuilder& builder_;
  Ending& ending_;
};

}  // namespace

Ending claim_ending(StepBuilder& builder, const Node& node, Activation activation,
                    std::shared_ptr<const Tensor> bias, bool has_table) {
  const TensorInfo& output = builder.info(node.outputs[0]);
  Ending ending{
      .bias = std::move(bias), .limits = limits_of(activation, output), .result = node.outputs[0]};
  if (output.dtype != DType::float32) return ending;
  Claimer claimer(builder, ending);
  if (has_table) claimer.claim_bias();
  claimer.claim_clamps(ending.limits);
  claimer.claim_residual();
  claimer.claim_activation();
  if (ending.function == kIdentity && has_table) claimer.claim_prelu();
  if (ending.function == kIdentity) claimer.claim_swish();
  return ending;
}

}  // namespace ferrule::vulkan

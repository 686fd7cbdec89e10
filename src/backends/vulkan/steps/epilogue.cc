#include "backends/vulkan/steps/epilogue.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "ops/elementwise/binary.h"

namespace ferrule::vulkan {
namespace {

/// The functions that an epilogue fuses. Others keep a step of their own, where `ferrule diff` can
/// see them overflow a float16.
constexpr std::array kActivations = {kElu,       kGelu,     kGeluTanh, kHardSwish,
                                     kLeakyRelu, kLogistic, kTanh};

class EpilogueFuser {
 public:
  EpilogueFuser(StepBuilder& builder, Epilogue& epilogue)
      : builder_(builder), epilogue_(epilogue) {}

  void fuse_bias() {
    const bool is_clamped =
        std::isfinite(epilogue_.limits.low) || std::isfinite(epilogue_.limits.high);
    const ops::Binary* add = next_binary(ops::BinaryKind::add);
    if (epilogue_.bias || is_clamped || add == nullptr) return;
    epilogue_.bias = channel_constant(other_operand());
    if (!epilogue_.bias) return;
    epilogue_.limits = limits_of(add->activation, result());
    fuse(next(), "");
  }

  void fuse_clamps(Limits& limits) {
    while (const auto* unary = builder_.as<ops::Unary>(next())) {
      const std::optional<Function> function = function_of(unary->kind);
      if (!function || function->code != kIdentity) return;
      limits.low = std::clamp(limits.low, function->limits.low, function->limits.high);
      limits.high = std::clamp(limits.high, function->limits.low, function->limits.high);
      fuse(next(), "");
    }
  }

  void fuse_residual() {
    const ops::Binary* add = next_binary(ops::BinaryKind::add);
    if (add == nullptr || builder_.info(other_operand()).shape != result().shape) return;
    epilogue_.residual = other_operand();
    epilogue_.residual_limits = limits_of(add->activation, result());
    fuse(next(), " +add");
    fuse_clamps(epilogue_.residual_limits);
  }

  void fuse_activation() {
    const auto* unary = builder_.as<ops::Unary>(next());
    if (unary == nullptr) return;
    const std::optional<Function> function = function_of(unary->kind);
    if (!function || std::ranges::count(kActivations, function->code) == 0) return;
    epilogue_.function = function->code;
    epilogue_.alpha = unary->alpha;
    fuse(next(), " +activation");
  }

  void fuse_prelu() {
    const ops::Binary* prelu = next_binary(ops::BinaryKind::prelu);
    if (prelu == nullptr || prelu->activation != Activation::none) return;
    epilogue_.slopes = channel_constant(builder_.node(next()).inputs[1]);
    if (!epilogue_.slopes) return;
    epilogue_.function = kChannelPrelu;
    fuse(next(), " +prelu");
  }

  /// x * logistic(x).
  void fuse_swish() {
    const std::span<const NodeId> readers = builder_.readers(epilogue_.result);
    if (readers.size() != 2) return;
    const auto* gate = builder_.as<ops::Unary>(readers[0]);
    const auto* product = builder_.as<ops::Binary>(readers[1]);
    if (gate == nullptr || gate->kind != ops::UnaryKind::logistic || product == nullptr ||
        product->kind != ops::BinaryKind::mul || product->activation != Activation::none ||
        builder_.sole_reader(builder_.node(readers[0]).outputs[0]) != readers[1]) {
      return;
    }
    epilogue_.function = kSwish;
    fuse(readers[0], "");
    fuse(readers[1], " +swish");
  }

 private:
  const TensorInfo& result() const { return builder_.info(epilogue_.result); }
  NodeId next() const { return builder_.sole_reader(epilogue_.result); }

  void fuse(NodeId id, const char* suffix) {
    epilogue_.result = builder_.claim(id);
    epilogue_.suffix += suffix;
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
    return inputs[inputs[0] == epilogue_.result ? 1 : 0];
  }

  /// Null unless `id` is a constant that varies along the last axis at most.
  ConstantValue channel_constant(TensorId id) const {
    const Shape& shape = builder_.info(id).shape;
    const bool fits = shape.rank() == 0 || shape.element_count() == shape.back();
    return fits ? builder_.graph().tensor(id).constant : nullptr;
  }

  StepBuilder& builder_;
  Epilogue& epilogue_;
};

}  // namespace

Epilogue fuse_epilogue(StepBuilder& builder, const Node& node, Activation activation,
                       ConstantValue bias, bool has_table) {
  const TensorInfo& output = builder.info(node.outputs[0]);
  Epilogue epilogue{
      .bias = std::move(bias), .limits = limits_of(activation, output), .result = node.outputs[0]};
  if (builder.info(node.inputs[1]).dtype != DType::float32) return epilogue;
  EpilogueFuser fuser(builder, epilogue);
  if (has_table) fuser.fuse_bias();
  fuser.fuse_clamps(epilogue.limits);
  fuser.fuse_residual();
  fuser.fuse_activation();
  if (epilogue.function == kIdentity && has_table) fuser.fuse_prelu();
  if (epilogue.function == kIdentity) fuser.fuse_swish();
  return epilogue;
}

}  // namespace ferrule::vulkan

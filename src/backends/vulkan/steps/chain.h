#pragma once

#include <vector>

#include "backends/vulkan/steps/step_builder.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"

namespace ferrule::vulkan {

/// Follows a tensor through nodes that are each the only reader of the one before, to match a
/// pattern. It claims none until the whole pattern is there.
class Chain {
 public:
  Chain(StepBuilder& builder, TensorId start) : builder_(builder), end_(start) {}

  TensorId end() const noexcept { return end_; }
  NodeId next() const { return builder_.sole_reader(end_); }

  void take(NodeId id) {
    nodes_.push_back(id);
    end_ = builder_.node(id).outputs[0];
  }

  bool take(ops::UnaryKind kind) {
    const auto* unary = builder_.as<ops::Unary>(next());
    if (unary == nullptr || unary->kind != kind) return false;
    take(next());
    return true;
  }

  /// The other operand of the next node, if that is of this kind and has no activation; else none.
  /// For a subtraction or a division, `is_right` says on which side the other operand must be.
  TensorId partner(ops::BinaryKind kind, bool is_right = true) const {
    const auto* binary = builder_.as<ops::Binary>(next());
    if (binary == nullptr || binary->kind != kind || binary->activation != Activation::none) {
      return TensorId::none;
    }
    const std::vector<TensorId>& inputs = builder_.node(next()).inputs;
    const bool commutes = kind == ops::BinaryKind::add || kind == ops::BinaryKind::mul;
    return commutes || (inputs[0] == end_) == is_right ? inputs[inputs[0] == end_ ? 1 : 0]
                                                       : TensorId::none;
  }

  /// Whether the next node's result has the shape of end().
  bool keeps_shape() const {
    return builder_.info(builder_.node(next()).outputs[0]).shape == builder_.info(end_).shape;
  }

  void claim() const {
    for (const NodeId id : nodes_) builder_.claim(id);
  }

 private:
  StepBuilder& builder_;
  TensorId end_;
  std::vector<NodeId> nodes_;
};

}  // namespace ferrule::vulkan

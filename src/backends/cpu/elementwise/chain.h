#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "backends/cpu/core/step_builder.h"
#include "backends/cpu/core/tasks.h"
#include "backends/cpu/elementwise/maps.h"

namespace ferrule::cpu {

/// Some rows and columns of a tensor seen as a matrix whose columns are its last axis.
struct Block {
  /// The first element of the block.
  std::byte* data = nullptr;
  size_t row_stride = 0;
  IndexRange rows;
  IndexRange columns;
};

/// Elementwise nodes applied, one after another, to a block that is still in the cache. Each kernel
/// in the sequence is a "link". After a convolution this is how an activation, a PReLU or a
/// residual add is fused; alone, it is how elementwise nodes run.
class Chain {
 public:
  /// Adds node `first` to the chain and to `step` if it keeps the shape and element size of
  /// `tensor`, which it reads, and its other input is one value, one row or a whole tensor. Moves
  /// `tensor` to the result. `exclusive` means that the chain overwrites `tensor`, so no other node
  /// may read it.
  bool claim(StepBuilder& builder, Step& step, NodeId first, TensorId& tensor, bool exclusive);
  /// Adds as many of the nodes that follow `tensor` as it can, and returns the last result.
  TensorId claim_followers(StepBuilder& builder, Step& step, TensorId tensor);

  /// A copy for the shapes of a call.
  Chain bound(const Shapes& shapes) const;

  bool empty() const noexcept { return links_ == nullptr; }
  /// Whether a link reads a tensor that is not a constant.
  bool reads_variables() const noexcept { return reads_variables_; }
  /// The links for the step's name, such as " + swish + add".
  std::string suffix() const;
  double cycles_per_vector() const;

  void apply(const StepContext& context, const Block& block) const noexcept {
    if (!empty()) apply(context, block.data, block);
  }
  /// Reads the input from `source`, which has the block's strides, and writes the block.
  void apply(const StepContext& context, const std::byte* source,
             const Block& block) const noexcept;

 private:
  /// What a binary link's other operand holds: one value, one row or a whole tensor.
  enum class Broadcast : uint8_t { value, row, whole };

  struct BinaryLink {
    BinaryMap map;
    /// The step input that is the other operand.
    size_t input = 0;
    Broadcast broadcast = Broadcast::whole;
    bool other_is_left = false;
    /// A short constant row, repeated, so that the kernel can work in whole vectors.
    std::shared_ptr<const AlignedBuffer> repeated_row;
  };

  using Links = std::vector<std::variant<UnaryMap, BinaryLink>>;

  std::span<const Links::value_type> links() const noexcept {
    return empty() ? std::span<const Links::value_type>() : *links_;
  }
  void add_link(Links::value_type link);
  bool claim_swish(StepBuilder& builder, Step& step, NodeId first, TensorId& tensor,
                   bool exclusive);
  bool claim_binary(StepBuilder& builder, Step& step, NodeId first, TensorId& tensor);
  bool is_dense(const Block& block) const noexcept;
  void apply_link(const UnaryMap& map, const StepContext& context, const std::byte* source,
                  const Block& block) const noexcept;
  void apply_link(const BinaryLink& link, const StepContext& context, const std::byte* source,
                  const Block& block) const noexcept;

  /// Null if there are none. Copies share them, which makes binding cheap.
  std::shared_ptr<const Links> links_;
  Dim last_dimension_;
  /// Its value.
  size_t columns_ = 0;
  size_t element_bytes_ = 0;
  bool reads_variables_ = false;
};

/// Fuses the float RELU and RELU6 nodes that follow `tensor`, by narrowing the clamp that a kernel
/// does anyway. Returns the last result.
TensorId claim_clamps(StepBuilder& builder, Step& step, TensorId tensor,
                      kernels::OutputStage& stage);

}  // namespace ferrule::cpu

// Translates the reference's quantization parameters into the form that kernels/core/bytes.h
// describes.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "kernels/core/bytes.h"
#include "ops/quantization/requantize.h"

namespace ferrule::cpu {

/// Whether the elements are int8 or uint8.
inline bool is_bytes(const TensorInfo& info) {
  return info.dtype == DType::int8 || info.dtype == DType::uint8;
}

kernels::ByteInput byte_input(const TensorInfo& info);
/// The limits of a float or 8-bit `output` after `activation`.
kernels::OutputStage output_stage(const TensorInfo& output, Activation activation);

/// Whether the kernels can apply `multiplier` to sums up to this size. They shift left by one bit
/// more than the reference does, which must not overflow.
bool fits_kernels(ops::FixedMultiplier multiplier, double largest_sum);

/// Fills in one scale block, which starts as zeros.
class ScaleBlock {
 public:
  ScaleBlock(std::byte* block, size_t lanes) : block_(block), lanes_(lanes) {}

  void set_bias(size_t lane, int32_t bias);
  /// The sum is first multiplied by 2^`left_shift`.
  void set_multiplier(size_t lane, ops::FixedMultiplier multiplier, int left_shift = 0);
  void set_multiplier(size_t lane, double multiplier);
  void set_multiplier(size_t lane, float multiplier);
  /// These two are for Scaling::split_float.
  void set_split_multiplier(size_t lane, ops::FixedMultiplier multiplier);
  void set_constant_steps(size_t lane, int32_t steps);
  void set_all(ops::FixedMultiplier multiplier, int32_t bias = 0, int left_shift = 0);

 private:
  template <typename T>
  void set(kernels::ScaleField field, size_t slot, T value);

  std::byte* block_;
  size_t lanes_;
};

/// The bias and multiplier of each output channel of a quantized Conv, DepthwiseConv or
/// FullyConnected whose weights and bias are constants.
class ChannelScales {
 public:
  ChannelScales(const Graph& graph, const Node& node);

  /// Whether the kernels give the reference's results for every sum.
  bool fit_kernels() const;
  /// The cheapest scaling that is exact for `output`, among those that the kernel has.
  kernels::Scaling scaling(const kernels::ByteOutput& output, bool has_split_float) const;
  /// `correction` is added to the bias, wrapping as the sums do.
  void write(ScaleBlock block, size_t lane, size_t channel, kernels::Scaling scaling,
             int64_t correction = 0) const;

 private:
  int32_t bias(size_t channel) const { return biases_ == nullptr ? 0 : biases_[channel]; }

  double largest_sum(size_t channel) const {
    return largest_products_ + std::abs(1.0 * bias(channel));
  }
  bool splits_exactly(size_t channel) const;
  std::optional<int32_t> constant_steps(size_t channel) const;

  double largest_products_ = 0;
  std::vector<double> multipliers_;
  const int32_t* biases_ = nullptr;
  ops::Rounding rounding_ = ops::Rounding::twice;
};

/// The constant bias of a Conv, DepthwiseConv or FullyConnected node, of any type; null when it has
/// none.
const Tensor* bias_of(const Graph& graph, const Node& node);

}  // namespace ferrule::cpu

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/core/tasks.h"
#include "graph/graph.h"
#include "kernels/core/isa.h"
#include "kernels/gemm/int16.h"
#include "ops/quantization/requantize.h"

namespace ferrule::cpu {

/// Takes the int32 sums of a Conv, DepthwiseConv or FullyConnected node on int16 values to its
/// results, with the reference's bits.
class Int16Scaler {
 public:
  /// For a node that refuse_int16_layer() accepts.
  Int16Scaler(kernels::Isa isa, const Graph& graph, const Node& node);

  /// `sums` has a row of `channels` for each of `pixels`. `output` is the whole tensor.
  void store(const int32_t* sums, size_t sums_stride, IndexRange pixels, IndexRange channels,
             std::byte* output) const noexcept;

 private:
  kernels::Int16ScaleFunction function_ = nullptr;
  ops::QuantizedOutput output_;
  /// By channel.
  std::vector<double> biases_;
  std::vector<double> multipliers_;
  /// Only for a layer whose sums wrap at 32 bits, which has no `function_`.
  std::vector<ops::Rescaler> rescalers_;
};

/// Why the kernels cannot take the types, weights and bias of such a node, if they cannot.
std::optional<std::string> refuse_int16_layer(const Graph& graph, const Node& node);

}  // namespace ferrule::cpu

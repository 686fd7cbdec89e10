#pragma once

#include <cstddef>
#include <vector>

#include "backends/cpu/gemm/packed_filter.h"
#include "kernels/core/isa.h"

namespace ferrule::cpu {

/// A 3x3 float filter, transformed to the (tile + 2)^2 points of Winograd's algorithm. A panel
/// holds one GEMM panel per point, with biases of zero: the real ones are added after the output
/// transform.
struct WinogradFilter {
  WeightBuffer data;
  std::vector<Panel> panels;
  /// The bytes of one vector of columns at one point.
  size_t vector_bytes = 0;
  AlignedBuffer biases;
  /// The weights as the node has them, for tiles that hold an infinity or a NaN.
  std::shared_ptr<const Tensor> plain;
};

WinogradFilter transform_filter(const Graph& graph, const Node& node, kernels::Isa isa, size_t tile,
                                WeightMemory& memory);

}  // namespace ferrule::cpu

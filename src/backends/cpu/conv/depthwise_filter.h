#pragma once

#include <cstddef>

#include "backends/cpu/conv/layer.h"
#include "backends/cpu/core/weight_memory.h"

namespace ferrule::cpu {

/// The weights of a DepthwiseConv, in the layout of kernels::DepthwiseArgs.
struct PackedDepthwise {
  WeightBuffer data;
  /// The size of the header and the weights of one vector of channels.
  size_t block_bytes = 0;
  kernels::Scaling scaling = kernels::Scaling::fixed_point;
};

PackedDepthwise pack_depthwise(const Graph& graph, const Layer& layer, size_t lanes,
                               WeightMemory& memory);

}  // namespace ferrule::cpu

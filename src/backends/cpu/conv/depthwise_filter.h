#pragma once

#include <cstddef>
#include <optional>

#include "backends/cpu/conv/layer.h"
#include "backends/cpu/core/weight_memory.h"
#include "kernels/conv/depthwise_dots.h"

namespace ferrule::cpu {

/// The weights of a DepthwiseConv, in the layout of kernels::DepthwiseArgs or, with `quads`, of
/// kernels::DepthwiseDotArgs.
struct PackedDepthwise {
  WeightBuffer data;
  /// The size of the header and the weights of one vector of channels.
  size_t block_bytes = 0;
  kernels::Scaling scaling = kernels::Scaling::fixed_point;
  std::optional<kernels::QuadLayout> quads;
};

/// Nothing unless the DepthwiseConv node suits the dot-product kernel, and the target has that.
std::optional<kernels::QuadLayout> quad_layout(const StepBuilder& builder, const Node& node);

PackedDepthwise pack_depthwise(const StepBuilder& builder, const Layer& layer,
                               WeightMemory& memory);

}  // namespace ferrule::cpu

#pragma once

#include <memory>
#include <string>

#include "backends/vulkan/steps/shader_parameters.h"
#include "backends/vulkan/steps/step_builder.h"

namespace ferrule::vulkan {

/// What a layer does to its sums before it stores them, in this order.
struct Epilogue {
  /// One value, or one for each channel. May be null.
  ConstantValue bias;
  Limits limits;
  TensorId residual = TensorId::none;
  Limits residual_limits = no_limits();
  int function = kIdentity;
  float alpha = 0;
  /// For kChannelPrelu, and laid out as `bias`.
  ConstantValue slopes;

  /// The output of the last fused node.
  TensorId result = TensorId::none;
  /// Names the fused nodes at the end of the step's name.
  std::string suffix;
};

/// The epilogue of the layer `node`, with as many of the following nodes fused in as it can
/// express. `has_table` says that a table follows the layer's packed weights; without one, nodes
/// that need a constant for each channel are not fused.
Epilogue fuse_epilogue(StepBuilder& builder, const Node& node, Activation activation,
                       ConstantValue bias, bool has_table = true);

}  // namespace ferrule::vulkan

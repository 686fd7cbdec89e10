#pragma once

#include <memory>
#include <string>

#include "backends/vulkan/steps/shader_parameters.h"
#include "backends/vulkan/steps/step_builder.h"

namespace ferrule::vulkan {

/// What a layer does to its sums before it stores them, in this order.
struct Ending {
  /// One value, or one for each channel. May be null.
  std::shared_ptr<const Tensor> bias;
  Limits limits;
  TensorId residual = TensorId::none;
  Limits residual_limits = no_limits();
  int function = kIdentity;
  float alpha = 0;
  /// For kChannelPrelu, and laid out as `bias`.
  std::shared_ptr<const Tensor> slopes;

  TensorId result = TensorId::none;
  /// What it adds to the step's name.
  std::string suffix;
};

/// The ending of the layer `node`, with the nodes after it that fit in. Without a table, nothing
/// that needs a constant for each channel does.
Ending claim_ending(StepBuilder& builder, const Node& node, Activation activation,
                    std::shared_ptr<const Tensor> bias, bool has_table = true);

}  // namespace ferrule::vulkan

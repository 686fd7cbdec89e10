// Turns a partition into steps, and those into one kernel, for its example or for other shapes.
#pragma once

#include <memory>
#include <vector>

#include "backends/vulkan/steps/step_builder.h"

namespace ferrule::vulkan {

/// A step for each kernel, which can run alone.
std::vector<Step> make_parts(Resources& resources, const Partition& partition);

/// The step that runs all of `parts`. If the partition's shapes can vary, it makes its dispatches
/// again for each new set of them. That finds the weights and the pipelines ready.
Step join_parts(std::shared_ptr<Resources> resources, std::vector<Step> parts,
                const Partition& partition);

}  // namespace ferrule::vulkan

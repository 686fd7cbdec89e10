#pragma once

#include <cstdint>
#include <vector>

#include "backends/vulkan/steps/shader_parameters.h"
#include "backends/vulkan/steps/step_builder.h"

namespace ferrule::vulkan {

/// Copies along `loops`, whose a is `from` and whose b is `to`.
void dispatch_copy(StepBuilder& builder, const Operand& to, const Operand& from, const Loops& loops,
                   int32_t padding = 0);

/// `nest` with the b strides that fill a tensor in order.
std::vector<Loop> filling(std::vector<Loop> nest);

/// What the a strides of `nest` read of `from`, in order and not rounded.
Operand copy_to_temporary(StepBuilder& builder, const Operand& from, const std::vector<Loop>& nest);

}  // namespace ferrule::vulkan

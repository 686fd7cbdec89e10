// Strided copies with copy.comp.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/vulkan/steps/shader_parameters.h"
#include "backends/vulkan/steps/step_builder.h"

namespace ferrule::vulkan {

/// Copies along the loops over `elements`, whose a strides are those of `from` and whose b strides
/// are those of `to`. Padded positions get the bits of `padding`.
void dispatch_copy(StepBuilder& builder, const Operand& to, const Operand& from,
                   const Loops& elements, int32_t padding = 0);

/// `nest` with b strides that write a whole tensor in row-major order.
std::vector<Loop> with_row_major_output(std::vector<Loop> nest);

/// Copies the elements that the a strides of `nest` read from `from` into a new row-major
/// temporary. The format stays the same, so nothing is rounded.
Operand copy_to_temporary(StepBuilder& builder, const Operand& from, const std::vector<Loop>& nest);

}  // namespace ferrule::vulkan

// Float functions with unary.comp and binary.comp.
#pragma once

#include "backends/vulkan/steps/shader_parameters.h"
#include "backends/vulkan/steps/step_builder.h"

namespace ferrule::vulkan {

void dispatch_unary(StepBuilder& builder, const Operand& to, const Operand& from,
                    const Function& function, float alpha = 0);

void dispatch_binary(StepBuilder& builder, int operation, const Operand& to, const Operand& a,
                     const Operand& b, const Loops& loops);

/// Whether the node is pow(x, 2), which is how exporters write the square in a layer norm.
bool is_squaring_power(const Graph& graph, const Node& node);

}  // namespace ferrule::vulkan

// Any function of one byte or two is a table, which the reference's own code fills.
#pragma once

#include "backends/vulkan/steps/step_maker.h"

namespace ferrule::vulkan {

Refusal refuse_byte_table(const Candidate& candidate);
std::string make_byte_table(StepBuilder& builder, const Node& node);

/// For a node that no pair of bytes can make fail, and whose result is a byte.
std::string make_pair_table(StepBuilder& builder, const Node& node);

}  // namespace ferrule::vulkan

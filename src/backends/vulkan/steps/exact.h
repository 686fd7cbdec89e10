// Functions of plain integers, and conversions, which have one right result.
#pragma once

#include "backends/vulkan/steps/step_maker.h"

namespace ferrule::vulkan {

/// For a Binary node on int16, int32 or int64 without scales.
Refusal refuse_integer_arithmetic(const Candidate& candidate);
std::string make_integer_arithmetic(StepBuilder& builder, const Node& node);

/// For a Convert node from or to such a type, or from floats to bytes.
Refusal refuse_conversion(const Candidate& candidate);
std::string make_conversion(StepBuilder& builder, const Node& node);

}  // namespace ferrule::vulkan

#pragma once

#include "backends/cpu/core/step_builder.h"

namespace ferrule::cpu {

/// For a Transpose node with a constant permutation and at least one element.
Step make_transpose_step(StepBuilder& builder, NodeId id);

}  // namespace ferrule::cpu

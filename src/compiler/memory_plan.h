// Decides where each tensor of a plan lies, so that tensors that are not live together share
// memory.
#pragma once

#include "compiler/plan.h"

namespace ferrule {

/// Fills in the placements and the arena size of a plan that has its steps, inputs and outputs.
void place_tensors(Plan& plan);

}  // namespace ferrule

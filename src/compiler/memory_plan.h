#pragma once

#include "compiler/plan.h"

namespace ferrule {

/// Fills in the placements and the arena size of a plan that has its steps, inputs and outputs.
void place_tensors(Plan& plan);

}  // namespace ferrule

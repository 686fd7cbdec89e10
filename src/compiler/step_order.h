#pragma once

#include "compiler/plan.h"

namespace ferrule {

/// Some files list parallel branches layer by layer, which keeps the tensors of all of them alive
/// together. This finishes one branch before it starts the next, if that saves much memory. The
/// steps themselves, and so the results, do not change. The plan must be complete.
void order_steps_for_memory(Plan& plan);

}  // namespace ferrule

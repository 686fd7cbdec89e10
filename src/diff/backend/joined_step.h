// Locates a fault that shows only when a device runs many steps in one submit.
#pragma once

#include <optional>

#include "compiler/compiler.h"
#include "diff/core/findings.h"

namespace ferrule::verify {

/// `joined`, a step of `plan`, has given other results than its parts give one by one from
/// the inputs that `values` holds. Bisects for the first part whose results differ, with plans that
/// also return the tensors in between. Nothing when the fault does not show again.
std::optional<Fault> locate_joined_fault(Compiler& compiler, const Plan& plan, const Step& joined,
                                         const LiveTensors& values);

}  // namespace ferrule::verify

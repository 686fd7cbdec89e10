#pragma once

#include "diff/core/comparison.h"

namespace ferrule::verify {

/// For a quantized twin that has failed: looks for a short list of operators which, left in float,
/// bring the outputs back on every trial's inputs. Sets the report's `nodes_to_exclude`, and adds
/// the lines that give the list or say why there is none.
void advise_exclusions(const Comparison& comparison, Findings& findings);

}  // namespace ferrule::verify

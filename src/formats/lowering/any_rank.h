// Lowering an operator whose input has a rank that only the run can tell, as after an If whose
// branches differ in it.
#pragma once

#include <functional>
#include <vector>

#include "formats/lowering/builder.h"

namespace ferrule::lowering {

/// Adds an operator's nodes to the builder, for these inputs. Inputs and results may be null.
using LowerInto = std::function<Terms(Builder& builder, std::vector<Term> inputs)>;

/// Calls `lower`. If that needs the rank of an input that has none, it is lowered once for each
/// rank that it accepts, into subgraphs among which the run chooses.
Terms lower_for_any_rank(Builder& builder, const std::vector<Term>& inputs, const LowerInto& lower);

}  // namespace ferrule::lowering

#pragma once

#include <cstddef>
#include <vector>

#include "conformance/draft.h"
#include "ferrule/model.h"

namespace ferrule::testing {

using namespace conformance;

/// The outputs of `program`, which was compiled from `draft`, on the draft's inputs.
///
/// The arena and the scratch start out filled with `poison`, and each input and output lies between
/// guard bytes. Adds a test failure if the run changes a guard or an input.
std::vector<Tensor> run_guarded(const Program& program, const Draft& draft, std::byte poison);

}  // namespace ferrule::testing

// Checks that the graph passes preserve results.
#pragma once

#include <span>

#include "compiler/compiler.h"
#include "diff/core/findings.h"
#include "ops/core/host.h"

namespace ferrule::verify {

/// The steps of a plan are checked against its own graph, which passes have rewritten. This checks
/// that `rewritten` graph against the `plain` one from before the passes, tensor by tensor, with
/// the reference on both sides.
void check_rewrites(const Compiler& compiler, const Graph& plain, const Graph& rewritten,
                    std::span<const Tensor> inputs, const Variables& variables, Findings& findings);

}  // namespace ferrule::verify

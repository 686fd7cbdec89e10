#pragma once

#include "graph/graph.h"

namespace ferrule::lowering {

/// Gives the free axes of the inputs of `main` the smallest of a few usual extents that the graph
/// can take, so that it can be described and planned before there are inputs. The first of several
/// axes, usually a batch, stays 1; so do all if nothing fits.
void choose_placeholders(const Module& module, Graph& main);

}  // namespace ferrule::lowering

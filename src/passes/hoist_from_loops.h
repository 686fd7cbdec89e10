// Takes out of loops the matrix products that do not depend on a loop's state.
//
// A converter writes a recurrent layer as a loop whose body picks one time step of the input and
// multiplies it by weights. One product of the whole input before the loop reads those weights
// once, and the body then picks a time step of that product. Converters also pass the weights
// through the loop's state; here they become constants of the body.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace ferrule {

/// Each graph of the original module keeps its number, its tensors' ids, its inputs and its
/// outputs. The rewritten loops run further graphs.
struct HoistedModule {
  Module module;
  /// By graph, the number of the original module's graph that it is a copy of.
  std::vector<size_t> origins;
};

/// Nothing if no loop has such a product or such weights.
std::optional<HoistedModule> hoist_from_loops(const Module& module);

}  // namespace ferrule

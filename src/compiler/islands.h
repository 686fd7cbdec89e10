// Finds work that is too small to be worth sending to a device. An island is a longest run of
// consecutive nodes that the device accepts. It is small when the transfers to and from the device
// would take longer than computing it on the processor.
#pragma once

#include <vector>

#include "backends/backend.h"

namespace ferrule {

/// The numbers of the file's operators whose work `node` does, including those that a rewrite
/// merged into it.
std::vector<int> operators_of(const Node& node);

/// By operator number, whether the operator lies only in small islands of `device`. `host` is the
/// backend that would run it instead. Takes time linear in the nodes.
///
/// With `keep_whole_graph`, an island that covers all of `whole` is never small: a caller who names
/// a device that can run the entire model expects the model to run there.
std::vector<bool> find_small_islands(const Partition& whole, const Backend& device,
                                     const Backend& host, bool keep_whole_graph);

}  // namespace ferrule

// Which runs of nodes are not worth sending to a device.
#pragma once

#include <vector>

#include "backends/backend.h"

namespace ferrule {

/// The file's operators whose work `node` does.
std::vector<int> operators_of(const Node& node);

/// By operator number, whether `device` accepts the operator only in a run of consecutive nodes
/// that would cost more to hand over than `host` needs to compute it. Linear in the nodes.
///
/// With `spare_whole`, a run that is all of `whole` is never too small: whoever names a device for
/// a model that it can take means the model to run there.
std::vector<bool> find_small_islands(const Partition& whole, const Backend& device,
                                     const Backend& host, bool spare_whole);

}  // namespace ferrule

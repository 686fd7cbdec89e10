#pragma once

#include <cstddef>

#include "backends/cpu/elementwise/maps.h"

namespace ferrule::cpu {

/// Gives an 8-bit map its float estimate in place of its exact kernel, which takes about twice as
/// long, if the two agree on all 65,536 pairs of bytes. A map for few `elements` is left alone.
void prefer_estimate(BinaryMap& map, size_t elements);

}  // namespace ferrule::cpu

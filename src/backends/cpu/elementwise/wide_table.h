// A quantized function of 16 bits, be they one int16 or two bytes, is a table of 65,536 results.
// The reference fills it, so every inner rounding is kept. A table is slower than vector arithmetic
// and takes room in the cache, so it serves only the nodes that have no kernel.
#pragma once

#include "backends/cpu/elementwise/maps.h"

namespace ferrule::cpu {

/// Whether `node` is such a function, and has a result for every input.
bool has_wide_table(const Graph& graph, const Node& node);

UnaryMap int16_table(kernels::Isa isa, const Graph& graph, const Node& node);
BinaryMap byte_pair_table(kernels::Isa isa, const Graph& graph, const Node& node);

}  // namespace ferrule::cpu

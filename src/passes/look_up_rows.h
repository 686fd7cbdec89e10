#pragma once

#include <span>

#include "graph/graph.h"

namespace ferrule {

/// Turns gather(widen(table), indices) into widen(gather(table, indices)) for a stored table of
/// 8-bit integers or of float16, so that no float32 copy of an embedding table is made. The bits
/// stay the same. Call it before constants are folded. It leaves alone the tensors in `variables`,
/// which is sorted.
void look_up_rows(Graph& graph, std::span<const TensorId> variables);

}  // namespace ferrule

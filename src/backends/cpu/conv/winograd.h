#pragma once

#include <cstddef>

#include "backends/cpu/conv/layer.h"

namespace ferrule::cpu {

/// The side of the output tile, 2 or 4, with which Winograd's algorithm is fastest for `layer`; 0
/// when it does not apply or would not beat the direct convolution.
size_t choose_winograd_tile(const StepBuilder& builder, const Layer& layer);

/// Completes `step`, which already holds the nodes of `layer`.
void make_winograd_step(StepBuilder& builder, Layer layer, size_t tile, Step& step);

}  // namespace ferrule::cpu

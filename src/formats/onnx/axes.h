// Helpers for lists of axes and of per-axis values, which since opset 13 a model may compute.
#pragma once

#include <cstdint>

#include "formats/lowering/term.h"

namespace ferrule::onnx {

/// The length of a list with at most two entries for each axis. Throws `unsupported` unless the
/// length is fixed.
int64_t list_length(lowering::Term list);

/// A list with an entry for each of `rank` axes: `values[i]` at position `axes[i]`, and `otherwise`
/// elsewhere.
lowering::Term scatter_to_axes(lowering::Term values, lowering::Term axes, int64_t rank,
                               int64_t otherwise);

}  // namespace ferrule::onnx

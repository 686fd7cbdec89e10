// Lists that go with axes, which since opset 13 a model may compute.
#pragma once

#include <cstdint>

#include "formats/lowering/term.h"

namespace ferrule::onnx {

/// Of a list with at most two entries for each axis. Throws `unsupported` unless it is fixed.
int64_t list_length(lowering::Term list);

/// A list with an entry for each of `rank` axes: those of `values` for `axes`, else `otherwise`.
lowering::Term scatter_to_axes(lowering::Term values, lowering::Term axes, int64_t rank,
                               int64_t otherwise);

}  // namespace ferrule::onnx

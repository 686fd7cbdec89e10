// Elementwise functions that never round: integer arithmetic, which wraps, logic and comparisons.
// They read no parameters.
#pragma once

#include <span>

#include "kernels/core/element.h"
#include "kernels/elementwise/binary.h"
#include "kernels/elementwise/unary.h"

namespace ferrule::kernels {

/// Each is listed under the type of its inputs.
struct ExactKernels {
  std::span<const NamedByElement<UnaryFunction>> unary;
  std::span<const NamedByElement<BinaryFunction>> binary;
};

}  // namespace ferrule::kernels

// Elementwise functions that never round: integer arithmetic, which wraps, logic and comparisons.
// They read no parameters, but for the table of a lookup.
#pragma once

#include <span>

#include "kernels/core/element.h"
#include "kernels/elementwise/binary.h"
#include "kernels/elementwise/unary.h"

namespace ferrule::kernels {

struct ExactKernels {
  /// Each is listed under the type of its inputs.
  std::span<const NamedByElement<UnaryFunction>> unary;
  std::span<const NamedByElement<BinaryFunction>> binary;
  /// Their tables have 65,536 entries. A pair's is 256 times its left byte plus its right one.
  UnaryFunction look_up_int16 = nullptr;
  BinaryFunction look_up_pairs = nullptr;
};

}  // namespace ferrule::kernels

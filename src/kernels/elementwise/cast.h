// Conversions of each element to another type.
#pragma once

#include <array>

#include "kernels/core/element.h"
#include "kernels/elementwise/unary.h"

namespace ferrule::kernels {

struct CastKernels {
  /// By the type of the result, and then by that of the input. Integers wrap. Floats lose their
  /// fraction and saturate, and NaN becomes the largest integer. Float16 pairs only with float32.
  std::array<ByElement<UnaryFunction>, kElementCount> to;
  /// These work in steps of `scale`, with a zero point of 0. Ties go away from zero, or to even.
  UnaryFunction quantize_i16 = nullptr;
  UnaryFunction quantize_i16_to_even = nullptr;
  UnaryFunction dequantize_i16 = nullptr;

  /// Null if there is no such kernel.
  UnaryFunction find(Element from, Element result) const noexcept {
    return to[static_cast<size_t>(result)][from];
  }
};

}  // namespace ferrule::kernels

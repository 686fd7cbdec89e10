#pragma once

#include "ops/elementwise/binary.h"

namespace ferrule::ops {

/// Binary::evaluate() for the kinds that rescale int8, uint8 or int16 values. No divisor is zero.
void evaluate_quantized(const Binary& binary, const EvalContext& context) noexcept;

}  // namespace ferrule::ops

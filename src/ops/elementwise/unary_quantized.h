#pragma once

#include "ops/elementwise/unary.h"

namespace ferrule::ops {

/// Unary::evaluate() for the kinds that rescale int8, uint8 or int16 values.
Status evaluate_quantized(const Unary& unary, const EvalContext& context) noexcept;

}  // namespace ferrule::ops

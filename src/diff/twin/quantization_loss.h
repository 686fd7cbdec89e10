// Measures what quantization costs in a tensor itself.
#pragma once

#include "diff/core/parts.h"
#include "ferrule/diff.h"

namespace ferrule::verify {

/// A result with no more signal than this is as good as gone.
inline constexpr double kLostSnrDb = 3;

/// The same real values in the type and the quantization of `info`.
Tensor recast(const Tensor& tensor, const TensorInfo& info);

/// How well `actual` stands for the real values of `expected`, which has these `parts`. It leaves
/// `output_error` at 0.
QuantizationLoss measure_loss(const Tensor& expected, const Parts& parts, const Tensor& actual);

}  // namespace ferrule::verify

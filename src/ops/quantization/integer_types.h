// Type checks for op types that take one integer type both as plain numbers and as quantized ones.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>

#include "ops/core/context.h"

namespace ferrule::ops {

using DTypes = std::initializer_list<DType>;

/// Whether `info` is one of the `plain` types without a scale, or one of the `quantized` types with
/// one scale. Quantized int16 has no zero point, which keeps its products within int32.
bool has_type(const TensorInfo& info, DTypes plain, DTypes quantized) noexcept;

/// Throws unless the first `input_count` inputs and the output have one type that has_type()
/// accepts, and are all quantized or all plain.
void expect_shared_type(const Operands& operands, size_t input_count, DTypes plain,
                        DTypes quantized = {});

/// The exponent of a scale that LiteRT takes for a power of two.
std::optional<int> binary_exponent(float scale) noexcept;

}  // namespace ferrule::ops

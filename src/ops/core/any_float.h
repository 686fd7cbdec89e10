// Helpers for the bound() of an op type that also takes float16 or float64.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "ops/core/error_bound.h"

namespace ferrule::ops {

/// An element of a tensor of any float type.
inline double float_at(DType dtype, const std::byte* data, int64_t at) noexcept {
  if (dtype == DType::float32) return reinterpret_cast<const float*>(data)[at];
  if (dtype == DType::float64) return reinterpret_cast<const double*>(data)[at];
  return static_cast<double>(reinterpret_cast<const Float16*>(data)[at]);
}

/// Stores the error bound of one result, given its bound in float32. A float16 result gets a wider
/// one, since two values that close can still round to neighbouring float16 values.
inline void set_float_bound(const BoundContext& context, int64_t at, float bound) noexcept {
  if (context.output().dtype == DType::float16 && bound > 0) {
    const double result = float_at(DType::float16, context.output_data[0], at);
    bound = stored_bound(bound + 0x1p-10 * (std::abs(result) + bound) + 0x1p-24);
  }
  context.output_errors[0][at] = bound;
}

}  // namespace ferrule::ops

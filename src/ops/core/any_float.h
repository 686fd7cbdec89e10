// For the bound() of a family that also takes float16 or float64.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "ops/core/error_budget.h"

namespace ferrule::ops {

/// An element of a tensor of any float type.
inline double float_at(DType dtype, const std::byte* data, int64_t at) noexcept {
  if (dtype == DType::float32) return reinterpret_cast<const float*>(data)[at];
  if (dtype == DType::float64) return reinterpret_cast<const double*>(data)[at];
  return static_cast<double>(reinterpret_cast<const Float16*>(data)[at]);
}

/// Sets the bound on one result from that on its float32 form. Two values that near can still
/// round to neighbouring halves.
inline void set_float_bound(const BoundContext& context, int64_t at, float bound) noexcept {
  if (context.output().dtype == DType::float16 && bound > 0) {
    const double result = float_at(DType::float16, context.output_data[0], at);
    bound = stored_bound(bound + 0x1p-10 * (std::abs(result) + bound) + 0x1p-24);
  }
  context.output_errors[0][at] = bound;
}

}  // namespace ferrule::ops

// What a layer on int16 values does after its sums are made.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrule::kernels {

/// Stores round(clamp((sum + bias) * multiplier)) for a block of sums, in float64. Strides count
/// elements.
struct Int16ScaleArgs {
  const int32_t* sums = nullptr;
  size_t sums_stride = 0;
  int16_t* output = nullptr;
  size_t output_stride = 0;
  size_t rows = 0;
  size_t columns = 0;
  /// One per column.
  const double* biases = nullptr;
  const double* multipliers = nullptr;
  double min = 0;
  double max = 0;
};

using Int16ScaleFunction = void (*)(const Int16ScaleArgs& args) noexcept;

struct Int16Kernels {
  /// For products that are exact, and stay so when a half is added.
  Int16ScaleFunction scale_ties_up = nullptr;
  Int16ScaleFunction scale_ties_away = nullptr;
};

}  // namespace ferrule::kernels

// Radix-2 fast Fourier transforms in float64.
#pragma once

#include <cstddef>

namespace ferrule::kernels {

/// A Fourier transform in each lane of a vector of doubles. Each value is a vector of real parts
/// followed by one of imaginary parts, and is transformed in place.
struct FftArgs {
  double* values = nullptr;
  /// A power of two that divides `period`.
  size_t length = 0;
  /// The cosine and the sine of -2 pi k / period, for each k below period / 2.
  const double* roots = nullptr;
  size_t period = 0;
};

struct FftKernels {
  /// How many transforms one call does.
  size_t lanes = 0;
  void (*complex)(const FftArgs& args) noexcept = nullptr;
  /// Takes `length` real vectors, at least 2, and gives length / 2 + 1 complex values.
  void (*real)(const FftArgs& args) noexcept = nullptr;
};

}  // namespace ferrule::kernels

// Kernels for sound and other sequences.
#pragma once

#include <cstddef>

namespace ferrule::kernels {

/// One step of an LSTM, after its matrix products.
struct LstmCellArgs {
  /// The sums of the input, forget, candidate and output gates, `cells` of each.
  const float* gates = nullptr;
  size_t cells = 0;
  /// Updated in place.
  float* cell_state = nullptr;
  float* hidden_state = nullptr;
  /// The limit on the cell state's magnitude, which may be infinite.
  float clip = 0;
};

/// A Fourier transform in each lane of a vector of doubles. Each value is a vector of real parts
/// followed by one of imaginary parts, and is transformed in place.
struct FourierArgs {
  double* values = nullptr;
  /// A power of two that divides `period`.
  size_t length = 0;
  /// The cosine and the sine of -2 pi k / period, for each k below period / 2.
  const double* roots = nullptr;
  size_t period = 0;
};

struct SequenceKernels {
  void (*lstm_cell)(const LstmCellArgs& args) noexcept = nullptr;
  size_t fft_lanes = 0;
  void (*complex_fft)(const FourierArgs& args) noexcept = nullptr;
  /// Takes `length` real vectors, at least 2, and gives length / 2 + 1 complex values.
  void (*real_fft)(const FourierArgs& args) noexcept = nullptr;
};

}  // namespace ferrule::kernels

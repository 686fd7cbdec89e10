// The elementwise part of an LSTM.
#pragma once

#include <cstddef>

namespace ferrule::kernels {

/// One time step of an LSTM, after its matrix products.
struct LstmCellArgs {
  /// The sums of the input, forget, candidate and output gates, `cells` of each.
  const float* gates = nullptr;
  size_t cells = 0;
  /// Both states are updated in place.
  float* cell_state = nullptr;
  float* hidden_state = nullptr;
  /// The limit on the cell state's magnitude, which may be infinite.
  float clip = 0;
};

struct LstmKernels {
  void (*cell)(const LstmCellArgs& args) noexcept = nullptr;
};

}  // namespace ferrule::kernels

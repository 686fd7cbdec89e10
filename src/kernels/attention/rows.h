// Kernels on the rows of a dense float matrix.
#pragma once

#include <cstddef>

namespace ferrule::kernels {

struct RowArgs {
  const std::byte* input = nullptr;
  /// A row for each row of the input, which it may replace; for a reduction, one value.
  std::byte* output = nullptr;
  size_t rows = 0;
  size_t columns = 0;
  /// Softmax first multiplies by this. It is positive.
  float scale = 1;
};

using RowFunction = void (*)(const RowArgs& args) noexcept;

/// A NaN in a row reaches all of that row's results.
struct RowKernels {
  RowFunction max = nullptr;
  RowFunction min = nullptr;
  RowFunction mean = nullptr;
  RowFunction sum = nullptr;
  RowFunction softmax = nullptr;
  RowFunction log_softmax = nullptr;
};

}  // namespace ferrule::kernels

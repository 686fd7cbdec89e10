#include "ops/sequence/fft.h"

#include <algorithm>

namespace ferrule::ops {
namespace {

/// Moves each row to the position whose bits are those of its own, reversed.
void reverse_bits(Complex* values, int64_t length, int64_t columns) noexcept {
  int64_t reversed = 0;
  for (int64_t row = 1; row < length; ++row) {
    int64_t bit = length / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (row < reversed) {
      std::swap_ranges(values + row * columns, values + (row + 1) * columns,
                       values + reversed * columns);
    }
  }
}

}  // namespace

void fft_columns(Complex* values, int64_t length, int64_t columns, const Complex* roots,
                 int64_t period) noexcept {
  reverse_bits(values, length, columns);
  for (int64_t half = 1; half < length; half *= 2) {
    const int64_t root_step = period / (2 * half);
    for (int64_t first = 0; first < length; first += 2 * half) {
      for (int64_t k = 0; k < half; ++k) {
        Complex* even = values + (first + k) * columns;
        Complex* odd = even + half * columns;
        const Complex root = roots[k * root_step];
        for (int64_t column = 0; column < columns; ++column) {
          const Complex rotated = odd[column] * root;
          odd[column] = even[column] - rotated;
          even[column] = even[column] + rotated;
        }
      }
    }
  }
}

}  // namespace ferrule::ops

// The radix-2 FFT behind Dft and RealFft2d. Each of the two brings its own table of roots: they
// compute their tables differently, and the last bit of a root shows in the results.
#pragma once

#include <cstdint>

namespace ferrule::ops {

/// std::complex would call a library function for each product, to recover infinities.
struct Complex {
  double real = 0;
  double imag = 0;

  Complex conjugate() const noexcept { return {real, -imag}; }
  Complex operator+(Complex other) const noexcept { return {real + other.real, imag + other.imag}; }
  Complex operator-(Complex other) const noexcept { return {real - other.real, imag - other.imag}; }
  Complex operator*(Complex other) const noexcept {
    return {real * other.real - imag * other.imag, real * other.imag + imag * other.real};
  }
};

/// The forward transform, in place, of each column of `length` rows of `columns` values.
///
/// `length` and `period` are powers of two, with length <= period. `roots[k]` is
/// exp(-2 pi i * k / period), for each k below period / 2.
void fft_columns(Complex* values, int64_t length, int64_t columns, const Complex* roots,
                 int64_t period) noexcept;

}  // namespace ferrule::ops

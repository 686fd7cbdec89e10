#include "kernels/signal/fft.h"

#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

constexpr hn::ScalableTag<double> kF64;
using Doubles = hn::Vec<hn::ScalableTag<double>>;
constexpr size_t kDoubleLanes = sizeof(Doubles) / sizeof(double);

HWY_INLINE Doubles splat(double value) { return hn::Set(kF64, value); }

struct Complex {
  Doubles real;
  Doubles imag;
};

HWY_INLINE Complex load(const FftArgs& args, size_t i) {
  const double* const from = args.values + 2 * i * kDoubleLanes;
  return {hn::LoadU(kF64, from), hn::LoadU(kF64, from + kDoubleLanes)};
}
HWY_INLINE void store(Complex value, const FftArgs& args, size_t i) {
  double* const to = args.values + 2 * i * kDoubleLanes;
  hn::StoreU(value.real, kF64, to);
  hn::StoreU(value.imag, kF64, to + kDoubleLanes);
}
HWY_INLINE Complex root(const FftArgs& args, size_t k) {
  return {splat(args.roots[2 * k]), splat(args.roots[2 * k + 1])};
}

HWY_INLINE Complex plus(Complex a, Complex b) {
  return {hn::Add(a.real, b.real), hn::Add(a.imag, b.imag)};
}
HWY_INLINE Complex minus(Complex a, Complex b) {
  return {hn::Sub(a.real, b.real), hn::Sub(a.imag, b.imag)};
}
HWY_INLINE Complex times(Complex a, Complex b) {
  return {hn::NegMulAdd(a.imag, b.imag, hn::Mul(a.real, b.real)),
          hn::MulAdd(a.imag, b.real, hn::Mul(a.real, b.imag))};
}
HWY_INLINE Complex conjugate(Complex a) { return {a.real, hn::Neg(a.imag)}; }

/// Moves each value to the position whose bits are those of its own, reversed.
HWY_INLINE void reverse_bits(const FftArgs& args) {
  size_t reversed = 0;
  for (size_t i = 1; i < args.length; ++i) {
    size_t bit = args.length / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (i >= reversed) continue;
    const Complex value = load(args, i);
    store(load(args, reversed), args, i);
    store(value, args, reversed);
  }
}

void complex_fft(const FftArgs& shared_args) noexcept {
  const FftArgs args = shared_args;
  reverse_bits(args);
  for (size_t half = 1; half < args.length; half *= 2) {
    const size_t root_step = args.period / (2 * half);
    for (size_t first = 0; first < args.length; first += 2 * half) {
      for (size_t k = 0; k < half; ++k) {
        const Complex even = load(args, first + k);
        const Complex odd = times(load(args, first + k + half), root(args, k * root_step));
        store(plus(even, odd), args, first + k);
        store(minus(even, odd), args, first + k + half);
      }
    }
  }
}

/// Pairs of real values go through a complex transform of half the length, and are told apart by
/// symmetry.
void real_fft(const FftArgs& shared_args) noexcept {
  const FftArgs args = shared_args;
  const size_t half = args.length / 2;
  complex_fft({args.values, half, args.roots, args.period});
  const Complex first = load(args, 0);
  store({hn::Add(first.real, first.imag), splat(0)}, args, 0);
  store({hn::Sub(first.real, first.imag), splat(0)}, args, half);
  const size_t root_step = args.period / args.length;
  for (size_t k = 1; k <= half / 2; ++k) {
    const Complex mirrored = conjugate(load(args, half - k));
    const Complex sum = plus(load(args, k), mirrored);
    const Complex difference = minus(load(args, k), mirrored);
    const Complex even{hn::Mul(sum.real, splat(0.5)), hn::Mul(sum.imag, splat(0.5))};
    const Complex odd =
        times({hn::Mul(difference.imag, splat(0.5)), hn::Mul(difference.real, splat(-0.5))},
              root(args, k * root_step));
    store(plus(even, odd), args, k);
    store(conjugate(minus(even, odd)), args, half - k);
  }
}

}  // namespace

template <>
FftKernels exported() {
  return {.lanes = kDoubleLanes, .complex = complex_fft, .real = real_fft};
}

FERRULE_END_KERNELS

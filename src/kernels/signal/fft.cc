#include "kernels/signal/fft.h"

#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

#if HWY_HAVE_FLOAT64
constexpr hn::ScalableTag<double> kF64;
using Doubles = hn::Vec<hn::ScalableTag<double>>;

HWY_INLINE Doubles splat(double value) { return hn::Set(kF64, value); }
HWY_INLINE Doubles load_doubles(const double* from) { return hn::LoadU(kF64, from); }
HWY_INLINE void store_doubles(Doubles values, double* to) { hn::StoreU(values, kF64, to); }
HWY_INLINE Doubles plus_product(Doubles c, Doubles a, Doubles b) { return hn::MulAdd(a, b, c); }
HWY_INLINE Doubles minus_product(Doubles c, Doubles a, Doubles b) { return hn::NegMulAdd(a, b, c); }
HWY_INLINE Doubles negate(Doubles a) { return hn::Neg(a); }
#else
using Doubles = double;

double splat(double value) { return value; }
double load_doubles(const double* from) { return *from; }
void store_doubles(double value, double* to) { *to = value; }
double plus_product(double c, double a, double b) { return c + a * b; }
double minus_product(double c, double a, double b) { return c - a * b; }
double negate(double a) { return -a; }
#endif
constexpr size_t kDoubleLanes = sizeof(Doubles) / sizeof(double);

struct Complex {
  Doubles real;
  Doubles imag;
};

HWY_INLINE Complex load(const FftArgs& args, size_t i) {
  const double* const from = args.values + 2 * i * kDoubleLanes;
  return {load_doubles(from), load_doubles(from + kDoubleLanes)};
}
HWY_INLINE void store(Complex value, const FftArgs& args, size_t i) {
  double* const to = args.values + 2 * i * kDoubleLanes;
  store_doubles(value.real, to);
  store_doubles(value.imag, to + kDoubleLanes);
}
HWY_INLINE Complex root(const FftArgs& args, size_t k) {
  return {splat(args.roots[2 * k]), splat(args.roots[2 * k + 1])};
}

HWY_INLINE Complex plus(Complex a, Complex b) { return {a.real + b.real, a.imag + b.imag}; }
HWY_INLINE Complex minus(Complex a, Complex b) { return {a.real - b.real, a.imag - b.imag}; }
HWY_INLINE Complex times(Complex a, Complex b) {
  return {minus_product(a.real * b.real, a.imag, b.imag),
          plus_product(a.real * b.imag, a.imag, b.real)};
}
HWY_INLINE Complex conjugate(Complex a) { return {a.real, negate(a.imag)}; }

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
  store({first.real + first.imag, splat(0)}, args, 0);
  store({first.real - first.imag, splat(0)}, args, half);
  const size_t root_step = args.period / args.length;
  for (size_t k = 1; k <= half / 2; ++k) {
    const Complex mirrored = conjugate(load(args, half - k));
    const Complex sum = plus(load(args, k), mirrored);
    const Complex difference = minus(load(args, k), mirrored);
    const Complex even{sum.real * splat(0.5), sum.imag * splat(0.5)};
    const Complex odd = times({difference.imag * splat(0.5), difference.real * splat(-0.5)},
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

// The transforms of Winograd's F(4, 4) along a row. The outputs are the middle coefficients of a
// product of polynomials, which is interpolated from its values at six points and at infinity.
#include "kernels/conv/winograd-inl.h"
#include "kernels/conv/winograd.h"
#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

constexpr size_t kTile = WinogradRowKernels::kTile;
constexpr size_t kPoints = WinogradRowKernels::kPoints;
constexpr size_t kInfinity = kPoints - 1;
/// Small powers of two, whose own powers are exact and magnify rounding errors least.
constexpr double kFinitePoints[kInfinity] = {0, 1, -1, 2, -0.5, 0.5};

struct Matrices {
  float input[kPoints][kPoints] = {};
  float weights[kPoints][kTile] = {};
  float output[kTile][kPoints] = {};
};

constexpr Matrices kMatrices = [] {
  Matrices matrices;
  for (size_t point = 0; point < kPoints; ++point) {
    // The polynomial that is zero at all other finite points, and its value at this one.
    double coefficients[kPoints] = {1};
    double value = 1;
    for (size_t other = 0; other < kInfinity; ++other) {
      if (other == point) continue;
      for (size_t i = kPoints; i-- > 0;) {
        coefficients[i] =
            (i > 0 ? coefficients[i - 1] : 0) - kFinitePoints[other] * coefficients[i];
      }
      if (point != kInfinity) value *= kFinitePoints[point] - kFinitePoints[other];
    }
    for (size_t i = 0; i < kPoints; ++i)
      matrices.input[point][i] = static_cast<float>(coefficients[i]);
    double power = 1;
    for (size_t i = 0; i < kTile && point != kInfinity; ++i, power *= kFinitePoints[point]) {
      matrices.weights[point][i] = static_cast<float>(power / value);
      matrices.output[i][point] = static_cast<float>(power);
    }
  }
  matrices.weights[kInfinity][kTile - 1] = matrices.output[kTile - 1][kInfinity] = 1;
  return matrices;
}();

HWY_INLINE Floats combine(const float (&factors)[kPoints], const Floats (&values)[kPoints]) {
  Floats sum = hn::Zero(kF32);
  FERRULE_UNROLL
  for (size_t i = 0; i < kPoints; ++i) {
    if (factors[i] != 0) sum = hn::MulAdd(hn::Set(kF32, factors[i]), values[i], sum);
  }
  return sum;
}

void transform_input(const WinogradInputArgs& shared_args) noexcept {
  const WinogradInputArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  for (size_t c = 0; c < args.channels; c += kLanes) {
    Floats pixels[kPoints];
    FERRULE_UNROLL
    for (size_t x = 0; x < kPoints; ++x) pixels[x] = load_floats(args.pixels[x] + c);
    FERRULE_UNROLL
    for (size_t point = 0; point < kPoints; ++point) {
      store_floats(combine(kMatrices.input[point], pixels),
                   args.points + point * args.point_stride + c * sizeof(float));
    }
  }
}

template <size_t kTaps>
void weigh_taps(const float* taps, size_t length, const float* factors, float* to) noexcept {
  Floats scales[kTaps];
  FERRULE_UNROLL
  for (size_t tap = 0; tap < kTaps; ++tap) scales[tap] = hn::Set(kF32, factors[tap]);
  for (size_t i = 0; i < length; i += kLanes) {
    Floats sum = hn::Mul(scales[0], load_floats(taps + i));
    FERRULE_UNROLL
    for (size_t tap = 1; tap < kTaps; ++tap) {
      sum = hn::MulAdd(scales[tap], load_floats(taps + tap * length + i), sum);
    }
    store_floats(sum, to + i);
  }
}

size_t transform_weights(const float* taps, size_t count, size_t length, size_t point,
                         float* to) noexcept {
  constexpr std::array kByTaps = {weigh_taps<1>, weigh_taps<2>, weigh_taps<3>, weigh_taps<4>};
  // Infinity has only the last tap of a segment, and zero only the first.
  const size_t skipped = point == kInfinity ? kTile - 1 : 0;
  const size_t most = point == kInfinity || point == 0 ? 1 : kTile;
  size_t segments = 0;
  for (size_t first = skipped; first < count; first += kTile, ++segments) {
    kByTaps[std::min(most, count - first) - 1](
        taps + first * length, length, &kMatrices.weights[point][skipped], to + segments * length);
  }
  return segments;
}

HWY_INLINE void to_sums(const WinogradOutputArgs& args, size_t channel, Floats (&sums)[kTile]) {
  Floats points[kPoints];
  FERRULE_UNROLL
  for (size_t point = 0; point < kPoints; ++point) {
    points[point] = load_floats(args.points + point * args.point_stride + channel * sizeof(float));
  }
  FERRULE_UNROLL
  for (size_t x = 0; x < kTile; ++x) sums[x] = combine(kMatrices.output[x], points);
}

size_t transform_output(const WinogradOutputArgs& shared_args) noexcept {
  const WinogradOutputArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  Floats sums[kTile];
  Floats faults = hn::Zero(kF32);
  for (size_t c = 0; c < args.channels; c += kLanes) {
    to_sums(args, c, sums);
    // x - x is 0 for a finite x, and otherwise NaN.
    FERRULE_UNROLL
    for (const Floats sum : sums) faults = hn::Or(faults, hn::Sub(sum, sum));
  }
  if (!hn::AllFalse(kF32, hn::IsNaN(faults))) return 0;
  for (size_t c = 0; c < args.channels; c += kLanes) {
    to_sums(args, c, sums);
    store_tile_row(args, 0, c, load_floats(args.bias + c), sums);
  }
  return args.channels;
}

}  // namespace

template <>
WinogradRowKernels exported() {
  return {{transform_input, transform_output}, transform_weights};
}

FERRULE_END_KERNELS

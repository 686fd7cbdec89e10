// The input and output transforms of Winograd's F(2, 3) and F(4, 3), in the form of Lavin and Gray.
// Each is a 1-D transform down the columns and then along the rows, on a vector of channels at a
// time.
#include "kernels/conv/winograd.h"
#include "kernels/conv/winograd-inl.h"
#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

HWY_INLINE Floats times_plus(float factor, Floats values, Floats addend) {
  return hn::MulAdd(hn::Set(kF32, factor), values, addend);
}

/// Interpolates at 0, 1, -1 and infinity.
struct Tile2 {
  static constexpr size_t kOutputs = 2;
  static constexpr size_t kPoints = 4;

  static HWY_INLINE void to_points(const Floats (&d)[kPoints], Floats (&points)[kPoints]) {
    points[0] = hn::Sub(d[0], d[2]);
    points[1] = hn::Add(d[1], d[2]);
    points[2] = hn::Sub(d[2], d[1]);
    points[3] = hn::Sub(d[3], d[1]);
  }
  static HWY_INLINE void to_outputs(const Floats (&m)[kPoints], Floats (&outputs)[kOutputs]) {
    outputs[0] = hn::Add(hn::Add(m[1], m[2]), m[0]);
    outputs[1] = hn::Add(hn::Sub(m[1], m[2]), m[3]);
  }
};

/// Interpolates at 0, 1, -1, 2, -2 and infinity.
struct Tile4 {
  static constexpr size_t kOutputs = 4;
  static constexpr size_t kPoints = 6;

  static HWY_INLINE void to_points(const Floats (&d)[kPoints], Floats (&points)[kPoints]) {
    const Floats even_at_1 = times_plus(-4, d[2], d[4]);
    const Floats odd_at_1 = times_plus(-4, d[1], d[3]);
    const Floats even_at_2 = hn::Sub(d[4], d[2]);
    const Floats odd_at_2 = hn::Sub(d[3], d[1]);
    points[0] = times_plus(4, d[0], times_plus(-5, d[2], d[4]));
    points[1] = hn::Add(even_at_1, odd_at_1);
    points[2] = hn::Sub(even_at_1, odd_at_1);
    points[3] = times_plus(2, odd_at_2, even_at_2);
    points[4] = times_plus(-2, odd_at_2, even_at_2);
    points[5] = times_plus(4, d[1], times_plus(-5, d[3], d[5]));
  }
  static HWY_INLINE void to_outputs(const Floats (&m)[kPoints], Floats (&outputs)[kOutputs]) {
    const Floats even_at_1 = hn::Add(m[1], m[2]);
    const Floats odd_at_1 = hn::Sub(m[1], m[2]);
    const Floats even_at_2 = hn::Add(m[3], m[4]);
    const Floats odd_at_2 = hn::Sub(m[3], m[4]);
    outputs[0] = hn::Add(hn::Add(even_at_1, even_at_2), m[0]);
    outputs[1] = times_plus(2, odd_at_2, odd_at_1);
    outputs[2] = times_plus(4, even_at_2, even_at_1);
    outputs[3] = hn::Add(times_plus(8, odd_at_2, odd_at_1), m[5]);
  }
};

template <typename Tile>
void transform_input(const WinogradInputArgs& args) noexcept {
  constexpr size_t kPoints = Tile::kPoints;
  const float* const* const pixels = args.pixels;
  const size_t stride = args.point_stride;
  for (size_t c = 0; c < args.channels; c += kLanes) {
    Floats halfway[kPoints][kPoints];
    for (size_t x = 0; x < kPoints; ++x) {
      Floats column[kPoints];
      Floats points[kPoints];
      FERRULE_UNROLL
      for (size_t y = 0; y < kPoints; ++y) column[y] = load_floats(pixels[y * kPoints + x] + c);
      Tile::to_points(column, points);
      FERRULE_UNROLL
      for (size_t y = 0; y < kPoints; ++y) halfway[y][x] = points[y];
    }
    std::byte* to = args.points + c * sizeof(float);
    for (const auto& row : halfway) {
      Floats points[kPoints];
      Tile::to_points(row, points);
      FERRULE_UNROLL
      for (size_t x = 0; x < kPoints; ++x, to += stride) store_floats(points[x], to);
    }
  }
}

/// The sums of one vector of channels. Returns whether all of them are finite.
template <typename Tile>
HWY_INLINE bool to_sums(const std::byte* points, size_t point_stride,
                        Floats (&sums)[Tile::kOutputs][Tile::kOutputs]) {
  constexpr size_t kPoints = Tile::kPoints;
  constexpr size_t kOutputs = Tile::kOutputs;
  Floats halfway[kOutputs][kPoints];
  for (size_t x = 0; x < kPoints; ++x) {
    Floats column[kPoints];
    Floats outputs[kOutputs];
    FERRULE_UNROLL
    for (size_t y = 0; y < kPoints; ++y) {
      column[y] = load_floats(points + (y * kPoints + x) * point_stride);
    }
    Tile::to_outputs(column, outputs);
    FERRULE_UNROLL
    for (size_t y = 0; y < kOutputs; ++y) halfway[y][x] = outputs[y];
  }
  Floats total = hn::Zero(kF32);
  FERRULE_UNROLL
  for (size_t y = 0; y < kOutputs; ++y) {
    Tile::to_outputs(halfway[y], sums[y]);
    Floats row_total = sums[y][0];
    FERRULE_UNROLL
    for (size_t x = 1; x < kOutputs; ++x) row_total = hn::Add(row_total, sums[y][x]);
    // Zero times a finite value is zero, and times any other it is NaN.
    total = hn::MulAdd(row_total, hn::Zero(kF32), total);
  }
  return hn::AllFalse(kF32, hn::IsNaN(total));
}

template <typename Tile>
size_t transform_output(const WinogradOutputArgs& shared_args) noexcept {
  constexpr size_t kOutputs = Tile::kOutputs;
  const WinogradOutputArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  for (size_t c = 0; c < args.channels; c += kLanes) {
    Floats sums[kOutputs][kOutputs];
    if (!to_sums<Tile>(args.points + c * sizeof(float), args.point_stride, sums)) return c;
    const Floats bias = load_floats(args.bias + c);
    for (ptrdiff_t y = 0; y < args.height; ++y) store_tile_row(args, y, c, bias, sums[y]);
  }
  return args.channels;
}

}  // namespace

template <>
WinogradKernels exported() {
  return {.tile_2x2 = {transform_input<Tile2>, transform_output<Tile2>},
          .tile_4x4 = {transform_input<Tile4>, transform_output<Tile4>}};
}

FERRULE_END_KERNELS

// Depthwise sums of int16 values, which a float could not hold exactly.
#include "kernels/conv/depthwise.h"
#include "kernels/spatial/window-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

HWY_INLINE Ints load_shorts(const std::byte* from) {
  const hn::Rebind<int16_t, hn::ScalableTag<int32_t>> shorts;
  return hn::PromoteTo(kI32, hn::LoadU(shorts, reinterpret_cast<const int16_t*>(from)));
}

/// kVectors vectors of one output pixel, from `channel` on.
template <size_t kVectors>
HWY_INLINE void sum_pixel(const DepthwiseSumArgs& args, const Taps& rows, const Taps& columns,
                          size_t channel, std::byte* output) {
  Ints sums[kVectors];
  FERRULE_UNROLL
  for (Ints& sum : sums) sum = hn::Zero(kI32);
  const ptrdiff_t step = args.x.dilation * args.input.pixel_stride;
  for (ptrdiff_t i = 0; i < rows.count(); ++i) {
    const std::byte* pixel =
        args.input.at(rows.first_input + i * args.y.dilation, columns.first_input) +
        channel * sizeof(int16_t);
    const auto tap = static_cast<size_t>((rows.begin + i) * args.x.kernel + columns.begin);
    const int32_t* weights = args.weights + tap * args.channels + channel;
    for (ptrdiff_t j = 0; j < columns.count(); ++j, weights += args.channels) {
      FERRULE_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        const Ints values = load_shorts(pixel + j * step + v * kLanes * sizeof(int16_t));
        sums[v] = hn::Add(sums[v], hn::Mul(values, load_ints(weights + v * kLanes)));
      }
    }
  }
  FERRULE_UNROLL
  for (size_t v = 0; v < kVectors; ++v)
    store_ints(sums[v], output + (channel + v * kLanes) * sizeof(int32_t));
}

void sum_taps(const DepthwiseSumArgs& shared_args) noexcept {
  const DepthwiseSumArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  for (ptrdiff_t y = 0; y < args.y.output; ++y) {
    const Taps rows = taps_inside(args.y, y);
    for (ptrdiff_t x = 0; x < args.x.output; ++x) {
      const Taps columns = taps_inside(args.x, x);
      size_t c = 0;
      for (; c + 3 * kLanes < args.channels; c += 4 * kLanes)
        sum_pixel<4>(args, rows, columns, c, args.output.at(y, x));
      for (; c < args.channels; c += kLanes)
        sum_pixel<1>(args, rows, columns, c, args.output.at(y, x));
    }
  }
}

}  // namespace

template <>
DepthwiseSumKernels exported() {
  return {sum_taps};
}

FERRULE_END_KERNELS

// Pooling, and the reductions that are a pool with one window. A Reducer folds the pixels of a
// window into a State per vector of channels.
#include "kernels/spatial/pool.h"
#include "kernels/core/quantized-inl.h"
#include "kernels/spatial/window-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

struct FloatMax {
  using State = Floats;
  static constexpr size_t kElementBytes = sizeof(float);

  static HWY_INLINE State start(const PoolArgs& args, bool touches_padding) {
    const bool padded = touches_padding && args.padding_counts;
    return hn::Set(kF32, padded ? args.padding_value : -std::numeric_limits<float>::infinity());
  }
  static HWY_INLINE State load(const PoolArgs& /*args*/, const std::byte* pixel) {
    return load_floats(pixel);
  }
  static HWY_INLINE State merge(State a, State b) { return larger(a, b); }
  static HWY_INLINE Floats finish(const PoolArgs& /*args*/, State state, ptrdiff_t /*count*/) {
    return state;
  }
};

/// Only for reductions, which have no padding.
struct FloatMin : FloatMax {
  static HWY_INLINE State start(const PoolArgs& /*args*/, bool /*touches_padding*/) {
    return hn::Set(kF32, std::numeric_limits<float>::infinity());
  }
  static HWY_INLINE State merge(State a, State b) { return smaller(a, b); }
};

template <bool kAverage>
struct FloatSum {
  using State = Floats;
  static constexpr size_t kElementBytes = sizeof(float);

  static HWY_INLINE State start(const PoolArgs& /*args*/, bool /*touches_padding*/) {
    return hn::Zero(kF32);
  }
  static HWY_INLINE State load(const PoolArgs& /*args*/, const std::byte* pixel) {
    return load_floats(pixel);
  }
  static HWY_INLINE State merge(State a, State b) { return hn::Add(a, b); }
  static HWY_INLINE Floats finish(const PoolArgs& /*args*/, State state, ptrdiff_t count) {
    return kAverage ? divide(state, hn::Set(kF32, static_cast<float>(count))) : state;
  }
};

/// Sums the unsigned form of the bytes. The input and the output have the same type.
struct ByteSum {
  using State = Ints;
  static constexpr size_t kElementBytes = 1;

  static HWY_INLINE State start(const PoolArgs& /*args*/, bool /*touches_padding*/) {
    return hn::Zero(kI32);
  }
  static HWY_INLINE State load(const PoolArgs& args, const std::byte* pixel) {
    return hn::Xor(load_bytes(pixel), hn::Set(kI32, args.stage.bytes.flip));
  }
  static HWY_INLINE State merge(State a, State b) { return hn::Add(a, b); }
  static HWY_INLINE Ints finish(const PoolArgs& args, State state, ptrdiff_t /*count*/) {
    return requantize<false>(state, args.scale);
  }
};

/// The mean of the stored values, with ties away from zero. The float division is exact for up to
/// 2^15 pixels: the sum fits 24 bits, and no quotient is close enough to an integer to round to it.
struct ByteAverage : ByteSum {
  static HWY_INLINE Ints finish(const PoolArgs& args, State state, ptrdiff_t count) {
    const auto pixels = static_cast<int32_t>(count);
    const int32_t shift = args.stage.bytes.flip;  // Also what the unsigned form adds.
    const Floats sum = hn::ConvertTo(kF32, hn::Sub(state, hn::Set(kI32, pixels * shift)));
    const Floats half = hn::CopySignToAbs(hn::Set(kF32, static_cast<float>(pixels >> 1)), sum);
    const Floats mean = divide(hn::Add(sum, half), hn::Set(kF32, static_cast<float>(pixels)));
    return hn::Add(hn::ConvertTo(kI32, mean), hn::Set(kI32, shift - args.stage.bytes.zero_point));
  }
};

struct Window {
  const std::byte* corner;
  ptrdiff_t height;
  ptrdiff_t width;
  bool touches_padding;
};

HWY_INLINE Window window_at(const PoolArgs& args, const Taps& rows, ptrdiff_t x) {
  const Taps columns = taps_inside(args.x, x);
  return {args.input.at(rows.first_input, columns.first_input),
          columns.count() > 0 ? rows.count() : 0, columns.count(),
          rows.count() < args.y.kernel || columns.count() < args.x.kernel};
}

/// Reduces kVectors vectors of channels from `channel` on.
template <typename Reducer, size_t kVectors>
HWY_INLINE void reduce_window(const PoolArgs& args, const Window& window, size_t channel,
                              std::byte* pixel_output) {
  constexpr size_t kStep = kLanes * Reducer::kElementBytes;
  typename Reducer::State states[kVectors];
  FERRULE_UNROLL
  for (auto& state : states) state = Reducer::start(args, window.touches_padding);
  for (ptrdiff_t i = 0; i < window.height; ++i) {
    const std::byte* pixel =
        window.corner + i * args.input.row_stride + channel * Reducer::kElementBytes;
    // Each row has sums of its own, which keeps the rounding error of a large window small.
    typename Reducer::State rows[kVectors];
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) rows[v] = Reducer::load(args, pixel + v * kStep);
    for (ptrdiff_t j = 1; j < window.width; ++j) {
      pixel += args.input.pixel_stride;
      FERRULE_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        rows[v] = Reducer::merge(rows[v], Reducer::load(args, pixel + v * kStep));
      }
    }
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) states[v] = Reducer::merge(states[v], rows[v]);
  }
  FERRULE_UNROLL
  for (auto& state : states) state = Reducer::finish(args, state, window.height * window.width);

  std::byte* const output = pixel_output + channel * Reducer::kElementBytes;
  const size_t remaining = args.channels - channel;
  if constexpr (Reducer::kElementBytes == 1) {
    const NarrowedBytes narrowed(states, ByteWriter(args.stage.bytes));
    copy_few<kVectorBytes>(output, narrowed.bytes, std::min(remaining, kVectors * kLanes));
  } else {
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      store_floats(clamp_floats(states[v], args.stage.min, args.stage.max), output + v * kStep,
                   remaining - v * kLanes);
    }
  }
}

template <typename Reducer>
void pool(const PoolArgs& shared_args) noexcept {
  const PoolArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  for (ptrdiff_t y = 0; y < args.y.output; ++y) {
    const Taps rows = taps_inside(args.y, y);
    for (ptrdiff_t x = 0; x < args.x.output; ++x) {
      const Window window = window_at(args, rows, x);
      std::byte* const output = args.output.at(y, x);
      size_t c = 0;
      for (; c + 3 * kLanes < args.channels; c += 4 * kLanes) {
        reduce_window<Reducer, 4>(args, window, c, output);
      }
      if (c + kLanes < args.channels) {
        reduce_window<Reducer, 2>(args, window, c, output);
        c += 2 * kLanes;
      }
      if (c < args.channels) reduce_window<Reducer, 1>(args, window, c, output);
    }
  }
}

/// A maximum needs no wider lanes, so this kernel works on whole vectors of bytes.
void max_pool_bytes(const PoolArgs& shared_args) noexcept {
  const PoolArgs args = shared_args;
  const hn::ScalableTag<uint8_t> bytes;
  constexpr size_t kStep = hn::MaxLanes(bytes);
  const ByteOutput byte_format = args.stage.bytes;
  const auto flip = hn::Set(bytes, byte_format.flip);
  const auto padded_min = std::max(byte_format.min, static_cast<uint8_t>(args.padding_value));
  for (ptrdiff_t y = 0; y < args.y.output; ++y) {
    const Taps rows = taps_inside(args.y, y);
    for (ptrdiff_t x = 0; x < args.x.output; ++x) {
      const Window window = window_at(args, rows, x);
      const uint8_t floor =
          window.touches_padding && args.padding_counts ? padded_min : byte_format.min;
      for (size_t c = 0; c < args.channels; c += kStep) {
        auto largest = hn::Set(bytes, floor);
        for (ptrdiff_t i = 0; i < window.height; ++i) {
          const auto* pixel =
              reinterpret_cast<const uint8_t*>(window.corner + i * args.input.row_stride + c);
          for (ptrdiff_t j = 0; j < window.width; ++j, pixel += args.input.pixel_stride) {
            largest = hn::Max(largest, hn::Xor(hn::LoadU(bytes, pixel), flip));
          }
        }
        alignas(kVectorBytes) std::byte result[kStep];
        hn::StoreU(hn::Xor(hn::Min(largest, hn::Set(bytes, byte_format.max)), flip), bytes,
                   reinterpret_cast<uint8_t*>(result));
        copy_few<kStep>(args.output.at(y, x) + c, result, std::min(args.channels - c, kStep));
      }
    }
  }
}

}  // namespace

template <>
PoolKernels exported() {
  return {.max_f32 = pool<FloatMax>,
          .min_f32 = pool<FloatMin>,
          .average_f32 = pool<FloatSum<true>>,
          .sum_f32 = pool<FloatSum<false>>,
          .max_q8 = max_pool_bytes,
          .average_q8 = pool<ByteAverage>,
          .sum_q8 = pool<ByteSum>};
}

FERRULE_END_KERNELS

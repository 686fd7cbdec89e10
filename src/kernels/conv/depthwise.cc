// Depthwise convolution. The padding is never read: taps that fall in it are skipped.
#include "kernels/conv/depthwise.h"
#include "kernels/core/quantized-inl.h"
#include "kernels/spatial/window-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

/// An Epilogue clamps and stores the finished sums, and also gives their initial values. This one
/// is for floats.
class FloatEpilogue {
 public:
  static constexpr size_t kHeaderBytes = kVectorBytes;
  static constexpr size_t kOutputBytes = sizeof(float);

  explicit HWY_INLINE FloatEpilogue(const OutputStage& stage) : min_(stage.min), max_(stage.max) {}

  static HWY_INLINE Floats start(const std::byte* header) { return load_floats(header); }

  template <size_t kPixels>
  HWY_INLINE void store(Floats (&sums)[kPixels], const std::byte* /*header*/, std::byte* output,
                        ptrdiff_t stride, size_t channels) const {
    clamp_tile(sums, min_, max_);
    if (HWY_LIKELY(channels >= kLanes)) {
      FERRULE_UNROLL
      for (size_t i = 0; i < kPixels; ++i, output += stride) {
        store_floats(sums[i], output);
      }
    } else {
      FERRULE_UNROLL
      for (size_t i = 0; i < kPixels; ++i, output += stride) {
        store_floats(sums[i], output, channels);
      }
    }
  }

 private:
  float min_;
  float max_;
};

/// Adds the bias to the sums, requantizes them and stores them as bytes.
class QuantizedEpilogue {
 public:
  static constexpr size_t kHeaderBytes = kScaleBlockBytes;
  static constexpr size_t kOutputBytes = 1;

  explicit HWY_INLINE QuantizedEpilogue(const OutputStage& stage)
      : writer_(stage.bytes), scaling_(stage.scaling) {}

  static HWY_INLINE Floats start(const std::byte* /*header*/) { return hn::Zero(kF32); }

  template <size_t kPixels>
  HWY_INLINE void store(const Floats (&sums)[kPixels], const std::byte* header, std::byte* output,
                        ptrdiff_t stride, size_t channels) const {
    Ints steps[kPixels];
    if (scaling_ == Scaling::fixed_point_rectified) {
      FERRULE_UNROLL
      for (size_t i = 0; i < kPixels; ++i)
        steps[i] = requantize<true>(nearest_ints(sums[i]), header);
    } else if (scaling_ == Scaling::float32) {
      const Ints bias = scale_field(header, ScaleField::bias);
      FERRULE_UNROLL
      for (size_t i = 0; i < kPixels; ++i)
        steps[i] = scale_in_float32(wrapping_add(nearest_ints(sums[i]), bias), header);
    } else {
      FERRULE_UNROLL
      for (size_t i = 0; i < kPixels; ++i)
        steps[i] = requantize<false>(nearest_ints(sums[i]), header);
    }
    const NarrowedBytes tile(steps, writer_);
    if (HWY_LIKELY(channels >= kLanes)) {
      FERRULE_UNROLL
      for (size_t i = 0; i < kPixels; ++i, output += stride) {
        std::memcpy(output, tile.bytes + i * kLanes, kLanes);
      }
    } else {
      for (size_t i = 0; i < kPixels; ++i, output += stride) {
        copy_few<kLanes / 2>(output, tile.bytes + i * kLanes, channels);
      }
    }
  }

 private:
  ByteWriter writer_;
  Scaling scaling_;
};

template <typename Epilogue>
size_t weight_block_bytes(const DepthwiseArgs& args) {
  return Epilogue::kHeaderBytes + static_cast<size_t>(args.y.kernel * args.x.kernel) * kVectorBytes;
}

/// kVectors vectors of one output pixel, from `channel` on.
template <typename Epilogue, size_t kVectors>
HWY_INLINE void convolve_pixel(const DepthwiseArgs& args, const Epilogue& epilogue,
                               const Taps& rows, const Taps& columns, size_t channel,
                               std::byte* output) {
  const size_t block_bytes = weight_block_bytes<Epilogue>(args);
  const std::byte* const block = args.weights + channel / kLanes * block_bytes;
  Floats sums[kVectors][1];
  FERRULE_UNROLL
  for (size_t v = 0; v < kVectors; ++v) sums[v][0] = Epilogue::start(block + v * block_bytes);
  for (ptrdiff_t i = 0; i < rows.count(); ++i) {
    for (ptrdiff_t j = 0; j < columns.count(); ++j) {
      const std::byte* pixel = args.input.at(rows.first_input + i * args.y.dilation,
                                             columns.first_input + j * args.x.dilation) +
                               channel * sizeof(float);
      const ptrdiff_t tap = (rows.begin + i) * args.x.kernel + columns.begin + j;
      const std::byte* weights = block + Epilogue::kHeaderBytes + tap * kVectorBytes;
      FERRULE_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        sums[v][0] = hn::MulAdd(load_floats(pixel + v * kVectorBytes),
                                load_floats(weights + v * block_bytes), sums[v][0]);
      }
    }
  }
  FERRULE_UNROLL
  for (size_t v = 0; v < kVectors; ++v, channel += kLanes) {
    epilogue.store(sums[v], block + v * block_bytes, output + channel * Epilogue::kOutputBytes, 0,
                   args.channels - channel);
  }
}

/// One pixel at a time, for any window. Several vectors of channels hide the latency of the sums.
template <typename Epilogue>
HWY_NOINLINE void convolve_any_window(const DepthwiseArgs& args) {
  const Epilogue epilogue(args.stage);
  for (ptrdiff_t y = 0; y < args.y.output; ++y) {
    const Taps rows = taps_inside(args.y, y);
    for (ptrdiff_t x = 0; x < args.x.output; ++x) {
      const Taps columns = taps_inside(args.x, x);
      size_t c = 0;
      for (; c + 3 * kLanes < args.channels; c += 4 * kLanes) {
        convolve_pixel<Epilogue, 4>(args, epilogue, rows, columns, c, args.output.at(y, x));
      }
      for (; c < args.channels; c += kLanes) {
        convolve_pixel<Epilogue, 1>(args, epilogue, rows, columns, c, args.output.at(y, x));
      }
    }
  }
}

/// Sums kPixels neighbouring outputs at once, so that each input is loaded once for all the windows
/// that it is in. Needs at least kPixels outputs, no dilation along x, and at most kWidth / 2
/// columns of padding on either side.
template <typename Epilogue, ptrdiff_t kWidth, ptrdiff_t kStride, ptrdiff_t kPixels>
struct RowTile {
  static constexpr ptrdiff_t kColumns = (kPixels - 1) * kStride + kWidth;
  static constexpr ptrdiff_t kEdge = kWidth / 2;

  /// Adds one row of the kernel. Only columns [first, last) of the tile are inside the image, and
  /// `offset` leads from `image` to its column 0.
  static HWY_INLINE void add_row(const std::byte* image, ptrdiff_t offset, ptrdiff_t pixel_stride,
                                 ptrdiff_t first, ptrdiff_t last, const std::byte* weights,
                                 Floats (&sums)[kPixels]) {
    Floats taps[kWidth];
    FERRULE_UNROLL
    for (ptrdiff_t k = 0; k < kWidth; ++k) taps[k] = load_floats(weights + k * kVectorBytes);
    FERRULE_UNROLL
    for (ptrdiff_t column = 0; column < kColumns; ++column, offset += pixel_stride) {
      if ((column < kEdge && column < first) || (column >= kColumns - kEdge && column >= last)) {
        continue;
      }
      Floats values = load_floats(image + offset);
      pin(values);
      FERRULE_UNROLL
      for (ptrdiff_t k = 0; k < kWidth; ++k) {
        const ptrdiff_t start = column - k;
        if (start >= 0 && start % kStride == 0 && start / kStride < kPixels) {
          sums[start / kStride] = hn::MulAdd(values, taps[k], sums[start / kStride]);
        }
      }
    }
  }

  static HWY_INLINE void prefetch_next_channels(const DepthwiseArgs& args, const std::byte* pixel) {
    const uintptr_t last =
        reinterpret_cast<uintptr_t>(pixel) + 2 * args.channels * Epilogue::kOutputBytes - 1;
    FERRULE_UNROLL
    for (ptrdiff_t i = 0; i < kPixels; ++i) {
      prefetch(last + static_cast<size_t>(i * args.output.pixel_stride));
    }
  }

  static HWY_NOINLINE void convolve(const DepthwiseArgs& shared_args) {
    const DepthwiseArgs args = shared_args;  // A copy, which stores to the output cannot alias.
    const Epilogue epilogue(args.stage);
    const size_t block_bytes = weight_block_bytes<Epilogue>(args);
    const ptrdiff_t tap_row_stride = args.y.dilation * args.input.row_stride;
    for (ptrdiff_t y = 0; y < args.y.output; ++y) {
      const Taps rows = taps_inside(args.y, y);
      for (ptrdiff_t next = 0; next < args.x.output; next += kPixels) {
        // The last tile steps back over the one before it, so that there is no remainder.
        const ptrdiff_t x = std::min(next, args.x.output - kPixels);
        const ptrdiff_t origin = x * kStride - args.x.pad;
        ptrdiff_t corner =
            rows.first_input * args.input.row_stride + origin * args.input.pixel_stride;
        std::byte* output = args.output.at(y, x);
        const std::byte* block = args.weights;
        for (size_t c = 0; c < args.channels; c += kLanes) {
          Floats sums[kPixels];
          FERRULE_UNROLL
          for (Floats& sum : sums) sum = Epilogue::start(block);
          const std::byte* weights =
              block + Epilogue::kHeaderBytes + rows.begin * kWidth * kVectorBytes;
          ptrdiff_t offset = corner;
          for (ptrdiff_t i = rows.count(); i > 0; --i) {
            add_row(args.input.data, offset, args.input.pixel_stride, -origin,
                    args.x.input - origin, weights, sums);
            weights += kWidth * kVectorBytes;
            offset += tap_row_stride;
          }
          epilogue.store(sums, block, output, args.output.pixel_stride, args.channels - c);
          if (args.prefetches_output && c == 0) prefetch_next_channels(args, output);
          block += block_bytes;
          corner += kVectorBytes;
          output += kLanes * Epilogue::kOutputBytes;
        }
      }
    }
  }
};

/// Picks the tile that computes the fewest pixels twice.
template <typename Epilogue, ptrdiff_t kWidth, ptrdiff_t kStride>
void convolve_in_tiles(const DepthwiseArgs& args) {
  const ptrdiff_t width = args.x.output;
  const auto tiles = [width](ptrdiff_t pixels) { return (width + pixels - 1) / pixels; };
  if (width < 3) {
    convolve_any_window<Epilogue>(args);
  } else if (width < 5) {
    RowTile<Epilogue, kWidth, kStride, 3>::convolve(args);
  } else if (kFavoursSize || width < 7 || tiles(5) == tiles(8)) {
    RowTile<Epilogue, kWidth, kStride, 5>::convolve(args);
  } else if (tiles(7) == tiles(8)) {
    RowTile<Epilogue, kWidth, kStride, 7>::convolve(args);
  } else {
    RowTile<Epilogue, kWidth, kStride, 8>::convolve(args);
  }
}

template <typename Epilogue>
void convolve_undilated(const DepthwiseArgs& args) {
  const WindowAxis& x = args.x;
  const ptrdiff_t pad_after = (x.output - 1) * x.stride + x.kernel - x.pad - x.input;
  const bool fits_tiles = x.dilation == 1 && std::max(x.pad, pad_after) <= x.kernel / 2;
  [[maybe_unused]] const auto is = [&](ptrdiff_t kernel, ptrdiff_t stride) {
    return fits_tiles && x.kernel == kernel && x.stride == stride;
  };
  // The scalar kernels are a last resort, for which the tiles are not worth their size.
  if constexpr (kLanes > 1) {
    if (is(3, 1)) return convolve_in_tiles<Epilogue, 3, 1>(args);
    if (is(3, 2)) return convolve_in_tiles<Epilogue, 3, 2>(args);
    if (is(5, 1)) return convolve_in_tiles<Epilogue, 5, 1>(args);
  }
  if constexpr (kLanes > 1 && !kFavoursSize) {
    if (is(5, 2)) return convolve_in_tiles<Epilogue, 5, 2>(args);
    if (is(7, 1)) return convolve_in_tiles<Epilogue, 7, 1>(args);
  }
  convolve_any_window<Epilogue>(args);
}

/// With a dilation of d, every d-th column forms an image of its own, on which the window is dense.
template <typename Epilogue>
void convolve(const DepthwiseArgs& args) noexcept {
  const ptrdiff_t dilation = args.x.dilation;
  if (dilation == 1 || args.x.stride != 1 || args.x.pad % dilation != 0 ||
      args.x.input < dilation) {
    convolve_undilated<Epilogue>(args);
    return;
  }
  for (ptrdiff_t phase = 0; phase < std::min(dilation, args.x.output); ++phase) {
    const auto columns = [&](ptrdiff_t width) { return (width - phase + dilation - 1) / dilation; };
    DepthwiseArgs dense = args;
    dense.input = {args.input.at(0, phase), args.input.pixel_stride * dilation,
                   args.input.row_stride};
    dense.output = {args.output.at(0, phase), args.output.pixel_stride * dilation,
                    args.output.row_stride};
    dense.x = {columns(args.x.input), columns(args.x.output), args.x.kernel, 1, 1,
               args.x.pad / dilation};
    convolve_undilated<Epilogue>(dense);
  }
}

}  // namespace

template <>
DepthwiseKernels exported() {
  return {.f32 = convolve<FloatEpilogue>, .q8 = convolve<QuantizedEpilogue>};
}

FERRULE_END_KERNELS

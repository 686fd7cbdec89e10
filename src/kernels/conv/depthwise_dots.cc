#include "kernels/conv/depthwise_dots.h"

#include "kernels/core/scale_tile-inl.h"
#include "kernels/gemm/integer_dots-inl.h"

FERRULE_BEGIN_KERNELS

#if defined(FERRULE_VNNI) || defined(FERRULE_ISA_NEON_DOT)
namespace {

using Bytes = hn::ScalableTag<uint8_t>;
using ByteVector = hn::Vec<Bytes>;
constexpr size_t kQuad = QuadLayout::kQuadRows;

/// Interleaving works within 16-byte blocks, and takes word j of every block to result j. This puts
/// the words where that leaves them in their order.
HWY_INLINE ByteVector deal_words(ByteVector bytes) {
  constexpr size_t kBlocks = kLanes / 4;
  if constexpr (kBlocks == 1) return bytes;
  static constexpr auto kOrder = [] {
    std::array<int32_t, kLanes> order{};
    for (size_t i = 0; i < kLanes; ++i) order[i] = static_cast<int32_t>(i % 4 * kBlocks + i / 4);
    return order;
  }();
  return hn::BitCast(Bytes(), hn::TableLookupLanes(hn::BitCast(kI32, bytes),
                                                   hn::SetTableIndices(kI32, kOrder.data())));
}

/// Four rows of the image. One that lies in the padding reads the same bytes again and again.
struct QuadRows {
  const std::byte* starts[kQuad];
  /// All ones for a row of the image, and else zero.
  size_t masks[kQuad];

  /// Writes the quads of `count` bytes from offset `first` on, in whole vectors.
  HWY_INLINE void interleave(size_t first, size_t count, ByteVector flip, std::byte* to) const {
    const hn::Repartition<uint16_t, Bytes> pairs;
    for (size_t at = first; at < first + count; at += kVectorBytes) {
      ByteVector rows[kQuad];
      FERRULE_UNROLL
      for (size_t r = 0; r < kQuad; ++r)
        rows[r] =
            deal_words(hn::Xor(hn::BitCast(Bytes(), load_ints(starts[r] + (at & masks[r]))), flip));
      const auto store_quads = [&](ByteVector upper_rows, ByteVector lower_rows) {
        const auto upper = hn::BitCast(pairs, upper_rows);
        const auto lower = hn::BitCast(pairs, lower_rows);
        store_ints(hn::BitCast(kI32, hn::InterleaveLower(pairs, upper, lower)), to);
        store_ints(hn::BitCast(kI32, hn::InterleaveUpper(pairs, upper, lower)), to + kVectorBytes);
        to += 2 * kVectorBytes;
      };
      store_quads(hn::InterleaveLower(Bytes(), rows[0], rows[1]),
                  hn::InterleaveLower(Bytes(), rows[2], rows[3]));
      store_quads(hn::InterleaveUpper(Bytes(), rows[0], rows[1]),
                  hn::InterleaveUpper(Bytes(), rows[2], rows[3]));
    }
  }
};

class Convolution {
 public:
  explicit HWY_INLINE Convolution(const DepthwiseDotArgs& args)
      : args_(args),
        pixel_bytes_(args.channels * kQuad),
        quad_row_bytes_(args.layout.quad_row_bytes(args.x, args.channels)),
        steps_(args.layout.steps()),
        block_bytes_(kScaleBlockBytes + steps_ * args.layout.rows * kVectorBytes) {
    std::memset(padding_, args.padding, sizeof(padding_));
    size_t* offset = offsets_;
    for (size_t quad = 0; quad < args.layout.quads; ++quad) {
      for (size_t column = 0; column < args.layout.columns; ++column) {
        const size_t across = column * static_cast<size_t>(args.x.dilation) * pixel_bytes_;
        offset = std::fill_n(offset, args.layout.parts, quad * quad_row_bytes_ + across);
      }
    }
  }

  HWY_INLINE void run() const {
    const auto piece = static_cast<ptrdiff_t>(args_.layout.line_outputs(args_.x, args_.channels));
    for (ptrdiff_t y = 0; y < args_.y.output; y += static_cast<ptrdiff_t>(args_.layout.rows)) {
      for (ptrdiff_t x = 0; x < args_.x.output; x += piece) {
        const ptrdiff_t pixels = std::min(piece, args_.x.output - x);
        for (size_t quad = 0; quad < args_.layout.quads; ++quad) fill_line(y, x, pixels, quad);
        if (args_.layout.rows == 2 && y + 1 < args_.y.output) {
          convolve_line<2>(args_.output.at(y, x), static_cast<size_t>(pixels));
        } else {
          convolve_line<1>(args_.output.at(y, x), static_cast<size_t>(pixels));
        }
      }
    }
  }

 private:
  HWY_INLINE QuadRows rows_of(ptrdiff_t y, size_t quad) const {
    QuadRows rows;
    for (size_t r = 0; r < kQuad; ++r) {
      const ptrdiff_t row = y * args_.y.stride - args_.y.pad +
                            static_cast<ptrdiff_t>(quad * kQuad + r) * args_.y.dilation;
      const bool is_inside = row >= 0 && row < args_.y.input;
      rows.starts[r] = is_inside ? args_.input.at(row, 0) : padding_;
      rows.masks[r] = is_inside ? SIZE_MAX : 0;
    }
    return rows;
  }

  /// Writes in the order of memory, since each part spills past its end.
  HWY_NOINLINE void fill_line(ptrdiff_t y, ptrdiff_t x, ptrdiff_t pixels, size_t quad) const {
    const WindowAxis& axis = args_.x;
    const ptrdiff_t left = x * axis.stride - axis.pad;
    const ptrdiff_t right =
        left + (pixels - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
    const ptrdiff_t first = std::clamp<ptrdiff_t>(0, left, right);
    const ptrdiff_t end = std::clamp(axis.input, first, right);
    std::byte* const line = args_.line + quad * quad_row_bytes_;
    const auto place = [&](ptrdiff_t column) {
      return line + static_cast<size_t>(column - left) * pixel_bytes_;
    };
    pad(place(left), place(first));
    const QuadRows rows = rows_of(y, quad);
    const ByteVector flip = hn::Set(Bytes(), args_.flip);
    const auto stride = static_cast<size_t>(args_.input.pixel_stride);
    // Pixels that follow each other in memory are one run, so that few channels waste no lanes.
    const ptrdiff_t run = stride == args_.channels ? end - first : 1;
    const size_t run_bytes = static_cast<size_t>(run) * args_.channels;
    for (ptrdiff_t column = first; column < end; column += run)
      rows.interleave(static_cast<size_t>(column) * stride, run_bytes, flip, place(column));
    pad(place(end), place(right));
  }

  HWY_INLINE void pad(std::byte* from, const std::byte* end) const {
    const Ints padding = hn::BitCast(kI32, hn::Set(Bytes(), args_.padding ^ args_.flip));
    for (; from < end; from += kVectorBytes) store_ints(padding, from);
  }

  template <size_t kRows>
  HWY_INLINE void convolve_line(std::byte* output, size_t pixels) const {
    size_t c = 0;
    for (; c + 3 * kLanes < args_.channels; c += 4 * kLanes) convolve<kRows, 4>(output, pixels, c);
    if (c + kLanes < args_.channels) {
      convolve<kRows, 2>(output, pixels, c);
      c += 2 * kLanes;
    }
    if (c < args_.channels) convolve<kRows, 1>(output, pixels, c);
  }

  /// Sum (r * kPixels + p) * kVectors + v is that of row r, pixel p and vector v. The last tile may
  /// sum whatever lies past the line's pixels, and does not store that.
  template <size_t kRows, size_t kVectors>
  HWY_NOINLINE void convolve(std::byte* output, size_t pixels, size_t channel) const {
    constexpr size_t kPixels = kRegisters / 4 / kVectors;
    const size_t block_bytes = block_bytes_;
    const size_t pixel_step = static_cast<size_t>(args_.x.stride) * pixel_bytes_;
    const std::byte* const block = args_.weights + channel / kLanes * block_bytes;
    for (size_t x = 0; x < pixels; x += kPixels) {
      Ints sums[kRows * kPixels * kVectors];
      FERRULE_UNROLL
      for (size_t i = 0; i < kRows * kPixels * kVectors; ++i)
        sums[i] = scale_field(block + i % kVectors * block_bytes, ScaleField::bias);
      const std::byte* const corner = args_.line + x * pixel_step + channel * kQuad;
      const std::byte* weights = block + kScaleBlockBytes;
      const size_t* offset = offsets_;
      do {
        multiply<kRows, kPixels, kVectors>(corner + *offset, pixel_step, weights, block_bytes,
                                           sums);
        weights += args_.layout.rows * kVectorBytes;
      } while (++offset != offsets_ + steps_);
      scale_tile<kVectors>(args_.stage.scaling, block, block_bytes, sums);
      store<kPixels, kVectors>(sums, output + x * args_.output.pixel_stride + channel, pixels - x,
                               args_.channels - channel);
    }
  }

  template <size_t kRows, size_t kPixels, size_t kVectors>
  static HWY_INLINE void multiply(const std::byte* quads, size_t pixel_step,
                                  const std::byte* weights, size_t block_bytes,
                                  Ints (&sums)[kRows * kPixels * kVectors]) {
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      decltype(Int8Dot::load_weights(weights)) taps[kRows];
      FERRULE_UNROLL
      for (size_t r = 0; r < kRows; ++r)
        taps[r] = Int8Dot::load_weights(weights + v * block_bytes + r * kVectorBytes);
      FERRULE_UNROLL
      for (size_t p = 0; p < kPixels; ++p) {
        const auto values = Int8Dot::load_weights(quads + p * pixel_step + v * kVectorBytes);
        FERRULE_UNROLL
        for (size_t r = 0; r < kRows; ++r)
          Int8Dot::multiply_add(values, taps[r], sums[(r * kPixels + p) * kVectors + v]);
      }
    }
  }

  template <size_t kPixels, size_t kVectors, size_t kCount>
  HWY_INLINE void store(const Ints (&steps)[kCount], std::byte* output, size_t pixels,
                        size_t channels) const {
    constexpr size_t kWidth = kVectors * kLanes;
    const NarrowedBytes tile(steps, ByteWriter(args_.stage.bytes));
    const ImageView<std::byte> view{output, args_.output.pixel_stride, args_.output.row_stride};
    FERRULE_UNROLL
    for (size_t i = 0; i < kCount / kVectors; ++i) {
      if (i % kPixels >= pixels) continue;
      std::byte* const to =
          view.at(static_cast<ptrdiff_t>(i / kPixels), static_cast<ptrdiff_t>(i % kPixels));
      if (HWY_LIKELY(channels >= kWidth)) {
        std::memcpy(to, tile.bytes + i * kWidth, kWidth);
      } else {
        copy_few<kWidth / 2>(to, tile.bytes + i * kWidth, channels);
      }
    }
  }

  const DepthwiseDotArgs& args_;
  size_t pixel_bytes_;
  size_t quad_row_bytes_;
  size_t steps_;
  size_t block_bytes_;
  /// From a window's corner in the line to the quads of each step.
  size_t offsets_[QuadLayout::kMostSteps];
  std::byte padding_[kVectorBytes];
};

void convolve_quads(const DepthwiseDotArgs& args) noexcept { Convolution(args).run(); }

}  // namespace

template <>
DepthwiseDotKernels exported() {
  return {convolve_quads, Int8Dot::kRowFormat == RowFormat::int8};
}
#else
template <>
DepthwiseDotKernels exported() {
  return {};
}
#endif

FERRULE_END_KERNELS

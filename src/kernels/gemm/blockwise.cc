#include "kernels/gemm/blockwise.h"
#include "kernels/core/lanes-inl.h"
#include "kernels/gemm/code_dot-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

constexpr size_t kSliceStrips = StripLayout::kSliceStrips;
constexpr size_t kLineBytes = 64;
constexpr hn::ScalableTag<uint32_t> kU32;

HWY_INLINE Floats load_scales(const StripLayout& layout, const std::byte* strip, size_t block) {
  if (layout.scale_type == ScaleType::float32) return load_floats(strip + block * kVectorBytes);
  const std::byte* const from = strip + block * kVectorBytes / 2;
  if (layout.scale_type == ScaleType::bfloat16) return load_bfloat16s(from);
  return load_float16s(from);
}

HWY_INLINE Ints load_zero_points(const StripLayout& layout, const std::byte* strip, size_t block) {
  return load_bytes(strip + layout.zero_points_at + block * kLanes);
}

HWY_INLINE Ints bits_of(Ints words, size_t shift, uint32_t mask) {
  const auto shifted = hn::ShiftRightSame(hn::BitCast(kU32, words), static_cast<int>(shift));
  return hn::BitCast(kI32, hn::And(shifted, hn::Set(kU32, mask)));
}

/// Some rows by some strips. Sum r * kVectors + v is that of row r and strip v.
template <size_t kRows, size_t kVectors>
struct Tile {
  static constexpr size_t kSums = kRows * kVectors;

  const BlockProductArgs& args;
  size_t first_row;
  size_t first_strip;

  const std::byte* row(size_t r) const { return args.rows + (first_row + r) * args.row_stride; }
  const std::byte* strip(size_t v) const {
    return args.slice + (first_strip + v) * args.layout.bytes;
  }

  /// A strip is too short for the processor to learn its stream. So the first rows' pass over a
  /// block fetches as much of the next slice, which after the last is that of the next layer.
  HWY_INLINE void look_ahead(size_t block, size_t block_bytes) const {
    if (first_row > 0) return;
    const auto start =
        reinterpret_cast<uintptr_t>(strip(kSliceStrips)) + block * kVectors * block_bytes;
    for (size_t at = 0; at < kVectors * block_bytes; at += kLineBytes) prefetch(start + at);
  }

  HWY_INLINE void store(Floats (&sums)[kSums]) const {
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      const size_t column = (first_strip + v) * kLanes;
      if (column >= args.columns) break;
      FERRULE_UNROLL
      for (size_t r = 0; r < kRows; ++r) {
        Floats sum = sums[r * kVectors + v];
        if (args.row_offsets != nullptr) {
          sum = hn::MulAdd(hn::Set(kF32, args.row_offsets[first_row + r]),
                           load_floats(args.weight_sums + column), sum);
        }
        if (args.biases != nullptr) sum = hn::Add(sum, load_floats(args.biases + column));
        store_floats(clamp_floats(sum, args.min, args.max),
                     args.output + (first_row + r) * args.output_stride + column * sizeof(float),
                     args.columns - column);
      }
    }
  }
};

/// Dequantizes each weight in a register, just before the rows are multiplied by it.
template <size_t kBits>
struct FloatRows {
  static constexpr size_t kTileRows = kRegisters / 4;
  static constexpr size_t kTileVectors = 2;
  static constexpr size_t kWordCodes = 32 / kBits;

  template <size_t kRows, size_t kVectors>
  static HWY_INLINE void add_block(const Tile<kRows, kVectors>& tile, size_t block,
                                   Floats (&sums)[kRows * kVectors]) {
    const StripLayout& layout = tile.args.layout;
    Floats scales[kVectors];
    Ints zeros[kVectors];
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      scales[v] = load_scales(layout, tile.strip(v), block);
      zeros[v] = layout.has_zero_points ? load_zero_points(layout, tile.strip(v), block)
                                        : hn::Set(kI32, layout.zero_point);
    }
    for (size_t k = block * layout.block; k < (block + 1) * layout.block; k += kWordCodes) {
      const size_t at = layout.codes_at + k / kWordCodes * kVectorBytes;
      FERRULE_UNROLL
      for (size_t i = 0; i < kWordCodes; ++i) {
        Floats weights[kVectors];
        FERRULE_UNROLL
        for (size_t v = 0; v < kVectors; ++v) {
          const Ints codes =
              bits_of(load_ints(tile.strip(v) + at), i % 4 * 8 + i / 4 * kBits, (1U << kBits) - 1);
          weights[v] = hn::Mul(hn::ConvertTo(kF32, hn::Sub(codes, zeros[v])), scales[v]);
        }
        FERRULE_UNROLL
        for (size_t s = 0; s < kRows * kVectors; ++s) {
          const float value = reinterpret_cast<const float*>(tile.row(s / kVectors))[k + i];
          sums[s] = hn::MulAdd(hn::Set(kF32, value), weights[s % kVectors], sums[s]);
          pin(sums[s]);
        }
      }
    }
  }
};

/// Sums each run in integers, and scales that sum once.
template <size_t kBits>
struct Int8Rows {
  static constexpr size_t kTileRows = kRegisters > 16 ? 6 : 4;
  static constexpr size_t kTileVectors = kRegisters > 16 ? 2 : 1;
  /// Where an instruction cannot take 8-bit codes, their two halves are multiplied in turn.
  static constexpr size_t kPlaneBits =
      CodeDot::kHasPartialSums ? std::min<size_t>(kBits, 4) : kBits;

  template <size_t kRows, size_t kVectors>
  static HWY_INLINE void add_plane(const Tile<kRows, kVectors>& tile, size_t run, size_t shift,
                                   Ints (&sums)[kRows * kVectors]) {
    constexpr size_t kFields = 8 / kBits;
    constexpr uint32_t kMask = 0x01010101U * ((1U << kPlaneBits) - 1);
    const size_t at = tile.args.layout.codes_at + run * kBits * kVectorBytes;
    FERRULE_UNROLL
    for (size_t group = 0; group < kRunLength / 4; ++group) {
      Ints codes[kVectors];
      FERRULE_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        const Ints words = load_ints(tile.strip(v) + at + group / kFields * kVectorBytes);
        codes[v] = bits_of(words, shift + group % kFields * kBits, kMask);
      }
      FERRULE_UNROLL
      for (size_t r = 0; r < kRows; ++r) {
        const Ints values =
            hn::Set(kI32, load_unaligned<int32_t>(tile.row(r) + run * kRunLength + 4 * group));
        FERRULE_UNROLL
        for (size_t v = 0; v < kVectors; ++v)
          CodeDot::multiply_add(codes[v], values, sums[r * kVectors + v]);
      }
    }
  }

  template <size_t kRows, size_t kVectors>
  static HWY_INLINE void add_run(const Tile<kRows, kVectors>& tile, size_t run,
                                 Ints (&sums)[kRows * kVectors]) {
    if constexpr (!CodeDot::kHasPartialSums) return add_plane(tile, run, 0, sums);
    FERRULE_UNROLL
    for (size_t shift = 0; shift < kBits; shift += kPlaneBits) {
      Ints partial[kRows * kVectors];
      FERRULE_UNROLL
      for (Ints& sum : partial) sum = hn::Zero(kI32);
      add_plane(tile, run, shift, partial);
      FERRULE_UNROLL
      for (size_t s = 0; s < kRows * kVectors; ++s) {
        sums[s] = wrapping_add(
            sums[s], hn::ShiftLeftSame(CodeDot::widen(partial[s]), static_cast<int>(shift)));
      }
    }
  }

  template <size_t kRows, size_t kVectors>
  static HWY_INLINE void add_block(const Tile<kRows, kVectors>& tile, size_t block,
                                   Floats (&sums)[kRows * kVectors]) {
    const StripLayout& layout = tile.args.layout;
    const size_t runs = layout.block / kRunLength;
    for (size_t run = block * runs; run < (block + 1) * runs; ++run) {
      const auto header = [&](size_t r) -> const RunHeader& {
        return reinterpret_cast<const RunHeader*>(tile.row(r) + layout.depth())[run];
      };
      Ints products[kRows * kVectors];
      FERRULE_UNROLL
      for (size_t s = 0; s < kRows * kVectors; ++s)
        products[s] = hn::Set(kI32, header(s / kVectors).correction);
      if (layout.has_zero_points) {
        FERRULE_UNROLL
        for (size_t s = 0; s < kRows * kVectors; ++s) {
          products[s] =
              hn::Mul(products[s], load_zero_points(layout, tile.strip(s % kVectors), block));
        }
      }
      add_run(tile, run, products);
      FERRULE_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        const Floats scales = load_scales(layout, tile.strip(v), block);
        FERRULE_UNROLL
        for (size_t r = 0; r < kRows; ++r) {
          const size_t s = r * kVectors + v;
          const Floats scale = hn::Mul(scales, hn::Set(kF32, header(r).scale));
          sums[s] = hn::MulAdd(hn::ConvertTo(kF32, products[s]), scale, sums[s]);
        }
      }
    }
  }
};

template <typename Rows, size_t kRows, size_t kVectors>
HWY_NOINLINE void multiply_tile(const BlockProductArgs& shared_args, size_t row, size_t strip) {
  const BlockProductArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  const Tile<kRows, kVectors> tile{args, row, strip};
  const size_t block_bytes = args.layout.bytes / args.layout.blocks + 1;
  Floats sums[kRows * kVectors];
  FERRULE_UNROLL
  for (Floats& sum : sums) sum = hn::Zero(kF32);
  for (size_t block = 0; block < args.layout.blocks; ++block) {
    tile.look_ahead(block, block_bytes);
    Rows::add_block(tile, block, sums);
  }
  tile.store(sums);
}

template <typename Rows>
void multiply_slice(const BlockProductArgs& args) noexcept {
  const size_t tiled_rows = args.row_count / Rows::kTileRows * Rows::kTileRows;
  for (size_t strip = 0; strip * kLanes < args.columns; strip += Rows::kTileVectors) {
    for (size_t row = 0; row < tiled_rows; row += Rows::kTileRows) {
      multiply_tile<Rows, Rows::kTileRows, Rows::kTileVectors>(args, row, strip);
    }
  }
  for (size_t row = tiled_rows; row < args.row_count; ++row) {
    multiply_tile<Rows, 1, kSliceStrips>(args, row, 0);
  }
}

/// Compares magnitudes by their bits, among which NaN is the largest.
struct LargerMagnitude {
  HWY_INLINE Floats operator()(Floats a, Floats b) const {
    return hn::BitCast(kF32, hn::Max(hn::BitCast(kI32, a), hn::BitCast(kI32, b)));
  }
};

/// Lane i is the largest magnitude of the block in which run `first` + i lies.
HWY_INLINE Floats find_peaks(const float* values, size_t block, size_t first, size_t count) {
  Floats peaks[kLanes];
  for (size_t i = 0, start = 0, end = 0; i < kLanes; ++i) {
    const size_t at = (first + std::min(i, count - 1)) * kRunLength;
    if (at < end) {
      peaks[i] = peaks[i - 1];
      continue;
    }
    start = i == 0 ? at / block * block : at;
    end = start + block;
    peaks[i] = hn::Zero(kF32);
    for (size_t k = start; k < end; k += kLanes) {
      peaks[i] = LargerMagnitude()(peaks[i], hn::Abs(load_floats(values + k)));
    }
  }
  return reduce_each<kLanes>(peaks, LargerMagnitude());
}

/// Returns the stored values, summed in each lane.
HWY_INLINE Floats quantize_run(const float* values, float factor, std::byte* to) {
  const hn::Rebind<int8_t, decltype(kI32)> bytes;
  Floats sum = hn::Zero(kF32);
  FERRULE_UNROLL
  for (size_t k = 0; k < kRunLength; k += kLanes) {
    const Ints steps = nearest_ints(hn::Mul(load_floats(values + k), hn::Set(kF32, factor)));
    hn::StoreU(hn::DemoteTo(bytes, steps), bytes, reinterpret_cast<int8_t*>(to + k));
    sum = hn::Add(sum, hn::ConvertTo(kF32, steps));
  }
  return sum;
}

/// Takes a run for each lane at a time, so that their reductions and divisions share vectors.
void quantize_blocks(const float* values, const StripLayout& layout, float smallest_peak,
                     std::byte* row) noexcept {
  const size_t runs = layout.depth() / kRunLength;
  auto* const headers = reinterpret_cast<RunHeader*>(row + layout.depth());
  const Floats most_steps = hn::Set(kF32, 127);
  const Floats weight_zero =
      hn::Set(kF32, static_cast<float>(layout.has_zero_points ? -1 : -layout.zero_point));
  for (size_t first = 0; first < runs; first += kLanes) {
    const size_t count = std::min(kLanes, runs - first);
    // The difference is NaN for an infinite peak, which then makes the block's products NaN.
    Floats peaks = find_peaks(values, layout.block, first, count);
    peaks = hn::Add(peaks, hn::Sub(peaks, peaks));
    const auto is_usable = hn::Gt(peaks, hn::Set(kF32, smallest_peak));
    float factors[kLanes];
    float scales[kLanes];
    store_floats(hn::IfThenElseZero(is_usable, divide(most_steps, peaks)), factors);
    store_floats(divide(peaks, most_steps), scales);
    Floats sums[kLanes];
    for (size_t i = 0; i < kLanes; ++i) {
      const size_t at = (first + i) * kRunLength;
      sums[i] = i < count ? quantize_run(values + at, factors[i], row + at) : hn::Zero(kF32);
    }
    const Floats totals = hn::IfThenElseZero(is_usable, reduce_each<kLanes>(sums));
    int32_t corrections[kLanes];
    store_ints(nearest_ints(hn::Mul(totals, weight_zero)), corrections);
    for (size_t i = 0; i < count; ++i) headers[first + i] = {scales[i], corrections[i]};
  }
}

}  // namespace

template <>
BlockwiseKernels exported() {
  return {.float_rows = {multiply_slice<FloatRows<2>>, multiply_slice<FloatRows<4>>,
                         multiply_slice<FloatRows<8>>},
          .int8_rows = {multiply_slice<Int8Rows<2>>, multiply_slice<Int8Rows<4>>,
                        multiply_slice<Int8Rows<8>>},
          .quantize = quantize_blocks};
}

FERRULE_END_KERNELS

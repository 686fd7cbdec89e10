// Widening, quantization, dequantization, byte tables, and interleaving of a channels-first image.
#include "kernels/elementwise/convert.h"
#include "kernels/core/quantized-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

using Bytes = hn::ScalableTag<uint8_t>;
using ByteVector = hn::Vec<Bytes>;
constexpr size_t kByteLanes = hn::MaxLanes(Bytes());

void widen_to_i16(const WidenArgs& shared_args) noexcept {
  const WidenArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  const hn::ScalableTag<int16_t> shorts;
  const hn::Rebind<uint8_t, decltype(shorts)> bytes;
  const auto flip = hn::Set(shorts, args.byte_format.flip);
  const auto zero_point = hn::Set(shorts, args.byte_format.zero_point);
  for (size_t r = 0; r < args.rows; ++r) {
    const auto* from = reinterpret_cast<const uint8_t*>(args.input + r * args.input_stride);
    auto* to = reinterpret_cast<int16_t*>(args.output + r * args.output_stride);
    for (size_t i = 0; i < args.count; i += hn::Lanes(shorts)) {
      const auto stored = hn::PromoteTo(shorts, hn::LoadU(bytes, from + i));
      hn::StoreU(hn::Sub(hn::Xor(stored, flip), zero_point), shorts, to + i);
    }
  }
}

void widen_to_f32(const WidenArgs& shared_args) noexcept {
  const WidenArgs args = shared_args;
  const ByteReader reader(args.byte_format);
  for (size_t r = 0; r < args.rows; ++r) {
    const std::byte* from = args.input + r * args.input_stride;
    std::byte* to = args.output + r * args.output_stride;
#pragma GCC unroll 4
    for (size_t i = 0; i < args.count; i += kLanes) {
      store_floats(reader.to_floats(load_bytes(from + i)), to + i * sizeof(float));
    }
  }
}

void flip_bytes(const WidenArgs& shared_args) noexcept {
  const WidenArgs args = shared_args;
  const ByteVector flip = hn::Set(Bytes(), args.byte_format.flip);
  for (size_t r = 0; r < args.rows; ++r) {
    const auto* from = reinterpret_cast<const uint8_t*>(args.input + r * args.input_stride);
    auto* to = reinterpret_cast<uint8_t*>(args.output + r * args.output_stride);
    for (size_t i = 0; i < args.count; i += kByteLanes) {
      hn::StoreU(hn::Xor(hn::LoadU(Bytes(), from + i), flip), Bytes(), to + i);
    }
  }
}

void interleave_f32(const float* first, size_t plane_stride, size_t planes, size_t pixels,
                    float* output) noexcept {
  size_t i = 0;
  const auto plane = [&](size_t p) { return hn::LoadU(kF32, first + p * plane_stride + i); };
  for (; i + kLanes <= pixels; i += kLanes) {
    float* const to = output + i * planes;
    if (planes == 3) {
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), kF32, to);
    } else if (planes == 2) {
      hn::StoreInterleaved2(plane(0), plane(1), kF32, to);
    } else {
      hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), kF32, to);
    }
  }
  for (; i < pixels; ++i) {
    for (size_t p = 0; p < planes; ++p) output[i * planes + p] = first[p * plane_stride + i];
  }
}

/// Divides, and rounds ties to even or away from zero. NaN becomes the zero point.
template <bool kToEven>
void quantize(const std::byte* input, std::byte* output, size_t count,
              const UnaryParams& params) noexcept {
  const ByteWriter writer(params.output);
  const Floats scale = hn::Set(kF32, params.scale);
  // Adding 0.5 would also round up the float just below a half.
  const Floats almost_half = hn::Set(kF32, 0x1.fffffep-2F);
  for (size_t i = 0; i < count; i += 4 * kLanes) {
    Ints steps[4];
    FERRULE_UNROLL
    for (size_t v = 0; v < 4; ++v) {
      const size_t at = std::min(i + v * kLanes, count - 1);
      const Floats bounded = unrounded_steps(load_floats(input + at * sizeof(float)), scale);
      steps[v] =
          kToEven ? nearest_ints(bounded)
                  : hn::ConvertTo(kI32, hn::Add(bounded, hn::CopySignToAbs(almost_half, bounded)));
    }
    store_bytes(steps, writer, output + i, count - i);
  }
}

void dequantize(const std::byte* input, std::byte* output, size_t count,
                const UnaryParams& params) noexcept {
  const ByteReader reader(params.input);
  const Floats scale = hn::Set(kF32, params.scale);
  for (size_t i = 0; i < count; i += kLanes) {
    store_floats(hn::Mul(reader.to_floats(load_bytes(input + i)), scale),
                 output + i * sizeof(float), count - i);
  }
}

#if defined(FERRULE_X86_BITS) || defined(FERRULE_NEON64)
/// A table of 256 bytes, looked up by a vector of bytes.
class ByteTable {
 public:
#if FERRULE_X86_BITS == 512
  explicit HWY_INLINE ByteTable(const uint8_t* table) {
    for (size_t i = 0; i < 4; ++i) quarters_[i] = _mm512_loadu_si512(table + 64 * i);
  }

  // The widest permutation without VBMI is of 16-bit words, so the table is 128 pairs of entries.
  HWY_INLINE ByteVector operator[](ByteVector bytes) const {
    const __m512i even = pairs_at(_mm512_srli_epi16(bytes.raw, 1));
    const __m512i odd = pairs_at(_mm512_srli_epi16(bytes.raw, 9));
    const __mmask64 is_second = _mm512_test_epi8_mask(bytes.raw, _mm512_set1_epi8(1));
    const __mmask64 odd_lanes = 0xAAAA'AAAA'AAAA'AAAA;
    const __m512i firsts = _mm512_mask_blend_epi8(odd_lanes, even, _mm512_slli_epi16(odd, 8));
    const __m512i seconds = _mm512_mask_blend_epi8(odd_lanes, _mm512_srli_epi16(even, 8), odd);
    return {_mm512_mask_blend_epi8(is_second, firsts, seconds)};
  }

 private:
  /// Only the low seven bits of an index count.
  HWY_INLINE __m512i pairs_at(__m512i indices) const {
    return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(indices, _mm512_set1_epi16(64)),
                                   _mm512_permutex2var_epi16(quarters_[0], indices, quarters_[1]),
                                   _mm512_permutex2var_epi16(quarters_[2], indices, quarters_[3]));
  }

  __m512i quarters_[4];
#elif defined(FERRULE_X86_BITS)
  // A shuffle looks up 16 entries, and gives zero for a negative index. As the index is lowered by
  // 16 at a time, a byte therefore picks from every piece up to its own. Each piece holds its
  // difference from the one before, so that the picks add up to the entry. The upper half of the
  // table is looked up in the same way, with the index's top bit flipped.
  explicit HWY_INLINE ByteTable(const uint8_t* table) {
    for (size_t i = 0; i < 16; ++i) {
      pieces_[i] = hn::LoadDup128(Bytes(), table + 16 * i);
      if (i % 8 > 0)
        pieces_[i] = hn::Xor(pieces_[i], hn::LoadDup128(Bytes(), table + 16 * (i - 1)));
    }
  }

  HWY_INLINE ByteVector operator[](ByteVector bytes) const {
    const hn::ScalableTag<int8_t> indices;
    auto lower = hn::BitCast(indices, bytes);
    auto upper = hn::Xor(lower, hn::Set(indices, INT8_MIN));
    ByteVector result = hn::Zero(Bytes());
    FERRULE_UNROLL
    for (size_t i = 0; i < 8; ++i) {
      const auto picks = hn::Xor(hn::TableLookupBytesOr0(pieces_[i], lower),
                                 hn::TableLookupBytesOr0(pieces_[i + 8], upper));
      result = hn::Xor(result, hn::BitCast(Bytes(), picks));
      pin(result);
      lower = hn::SaturatedSub(lower, hn::Set(indices, 16));
      upper = hn::SaturatedSub(upper, hn::Set(indices, 16));
    }
    return result;
  }

 private:
  ByteVector pieces_[16];
#else
  explicit HWY_INLINE ByteTable(const uint8_t* table) {
    for (size_t i = 0; i < 4; ++i) quarters_[i] = vld1q_u8_x4(table + 64 * i);
  }

  HWY_INLINE ByteVector operator[](ByteVector bytes) const {
    uint8x16_t result = vqtbl4q_u8(quarters_[0], bytes.raw);
    FERRULE_UNROLL
    for (size_t i = 1; i < 4; ++i) {
      bytes = hn::Sub(bytes, hn::Set(Bytes(), 64));
      result = vqtbx4q_u8(result, quarters_[i], bytes.raw);
    }
    return ByteVector(result);
  }

 private:
  uint8x16x4_t quarters_[4];
#endif
};
#endif

void look_up(const std::byte* input, std::byte* output, size_t count,
             const UnaryParams& params) noexcept {
  const auto* from = reinterpret_cast<const uint8_t*>(input);
  auto* to = reinterpret_cast<uint8_t*>(output);
  size_t i = 0;
#if FERRULE_X86_BITS == 512
  const ByteTable table(params.table);
  for (; i < count; i += kByteLanes) {
    const auto present = hn::FirstN(Bytes(), std::min(count - i, kByteLanes));
    hn::BlendedStore(table[hn::MaskedLoad(present, Bytes(), from + i)], present, Bytes(), to + i);
  }
#elif defined(FERRULE_X86_BITS) || defined(FERRULE_NEON64)
  if (count >= kByteLanes) {
    const ByteTable table(params.table);
    for (; i + kByteLanes <= count; i += kByteLanes) {
      hn::StoreU(table[hn::LoadU(Bytes(), from + i)], Bytes(), to + i);
    }
  }
#endif
  for (; i < count; ++i) to[i] = params.table[from[i]];
}

}  // namespace

template <>
ConvertKernels exported() {
  return {.widen_to_i16 = widen_to_i16,
          .widen_to_f32 = widen_to_f32,
          .flip_bytes = flip_bytes,
          .interleave_f32 = interleave_f32,
          .quantize = quantize<false>,
          .quantize_to_even = quantize<true>,
          .dequantize = dequantize,
          .look_up = look_up};
}

FERRULE_END_KERNELS

// Exact requantization, and conversion between stored bytes and 32-bit lanes. "Output steps" are
// multiples of the output's scale, before its zero point is added.
#pragma once

#include "kernels/core/bytes.h"
#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS

/// Turns stored bytes into their values less the zero point.
class ByteReader {
 public:
  explicit HWY_INLINE ByteReader(ByteInput byte_format)
      : flip_and_exponent_(hn::Set(kI32, kTwoToThe23Bits | byte_format.flip)),
        origin_(hn::Set(kF32, 0x1p23F + static_cast<float>(byte_format.zero_point))) {}

  /// `bytes` is as load_bytes() gives it. Putting a byte in the last bits of the float 2^23 gives
  /// 2^23 plus that byte.
  HWY_INLINE Floats to_floats(Ints bytes) const {
    return hn::Sub(hn::BitCast(kF32, hn::Xor(bytes, flip_and_exponent_)), origin_);
  }
  HWY_INLINE Ints to_ints(Ints bytes) const {
    return hn::Sub(hn::Xor(bytes, flip_and_exponent_), hn::BitCast(kI32, origin_));
  }

 private:
  static constexpr int32_t kTwoToThe23Bits = 0x4B000000;

  Ints flip_and_exponent_;
  Floats origin_;
};

inline constexpr size_t kScaleBlockBytes = scale_block_bytes(kLanes);

HWY_INLINE Ints scale_field(const std::byte* block, ScaleField field) {
  return load_ints(block + scale_field_offset(field, kLanes));
}

#if HWY_TARGET != HWY_SCALAR
/// The 64-bit products of the even lanes.
HWY_INLINE auto multiply_even(Ints a, Ints b) {
#if defined(FERRULE_ISA_WASM)
  // Highway would take a 64-bit multiplication, which browsers have to emulate.
  return hn::Vec128<int64_t>{wasm_i64x2_extmul_low_i32x4(
      wasm_i32x4_shuffle(a.raw, a.raw, 0, 2, 0, 2), wasm_i32x4_shuffle(b.raw, b.raw, 0, 2, 0, 2))};
#else
  return hn::MulEven(a, b);
#endif
}

/// The high halves of the 64-bit products of the even lanes and of the odd ones, each in its lane.
HWY_INLINE Ints high_halves(Ints even, Ints odd) {
#if FERRULE_X86_BITS == 512
  return {_mm512_mask_shuffle_epi32(odd.raw, 0x5555, even.raw, _MM_PERM_CDAB)};
#else
  const hn::ScalableTag<uint64_t> wide;
  return hn::OddEven(odd, hn::BitCast(kI32, hn::ShiftRight<32>(hn::BitCast(wide, even))));
#endif
}
#endif

#if !defined(FERRULE_NEON)
/// Shifts each lane by its own count from a field of the block, to the left or to the right.
template <ScaleField kCounts>
HWY_INLINE Ints shift_lanes(Ints values, const std::byte* block) {
#if defined(FERRULE_ISA_WASM)
  // A shift takes one count for all lanes, so each lane comes from a shift of its own.
  uint32_t counts[kLanes];
  std::memcpy(counts, block + scale_field_offset(kCounts, kLanes), sizeof(counts));
  const auto by = [&](size_t lane) {
    return kCounts == ScaleField::left_shift ? wasm_i32x4_shl(values.raw, counts[lane])
                                             : wasm_i32x4_shr(values.raw, counts[lane]);
  };
  return {wasm_i32x4_shuffle(wasm_i32x4_shuffle(by(0), by(1), 0, 5, 2, 7),
                             wasm_i32x4_shuffle(by(2), by(3), 0, 5, 2, 7), 0, 1, 6, 7)};
#else
  if constexpr (kCounts == ScaleField::left_shift)
    return hn::Shl(values, scale_field(block, kCounts));
  return hn::Shr(values, scale_field(block, kCounts));
#endif
}
#endif

/// The fixed-point scaling of sums that already hold their bias; kernels/core/bytes.h has the
/// formula.
template <bool kRectified>
HWY_INLINE Ints scale_fixed_point(Ints sums, const std::byte* block) {
#if defined(FERRULE_NEON)
  const std::byte* shifts = block + scale_field_offset(ScaleField::wide, kLanes);
  if constexpr (!kRectified) sums = hn::Shl(sums, load_ints(shifts));
  Ints product(vqrdmulhq_s32(sums.raw, scale_field(block, ScaleField::mantissa).raw));
  // The shift rounds ties up, so a negative product is first lowered by 1.
  if constexpr (!kRectified)
    product = hn::Add(
        product, hn::ShiftRight<31>(hn::And(product, scale_field(block, ScaleField::sign_mask))));
  return Ints(vrshlq_s32(product.raw, load_ints(shifts + kVectorBytes).raw));
#else
  const std::byte* addends = block + scale_field_offset(ScaleField::wide, kLanes);
  Ints negative = hn::Zero(kI32);
  if constexpr (!kRectified) {
    negative = hn::And(sums, scale_field(block, ScaleField::sign_mask));
    sums = shift_lanes<ScaleField::left_shift>(sums, block);
  }
#if HWY_TARGET == HWY_SCALAR
  int64_t addend = 0;
  std::memcpy(&addend, addends, sizeof(addend));
  const int64_t product = int64_t{sums.raw} * scale_field(block, ScaleField::mantissa).raw;
  const Ints high(static_cast<int32_t>((product + addend + negative.raw) >> 32));
#else
  const hn::ScalableTag<uint64_t> wide;
  // The odd lanes become even ones by a shift, or by a load one lane further
  // on.
  const std::byte* mantissas = block + scale_field_offset(ScaleField::mantissa, kLanes);
  const Ints odd_sums = hn::BitCast(kI32, hn::ShiftRight<32>(hn::BitCast(wide, sums)));
  auto even = hn::Add(hn::BitCast(wide, multiply_even(sums, load_ints(mantissas))),
                      hn::BitCast(wide, load_ints(addends)));
  auto odd = hn::Add(hn::BitCast(wide, multiply_even(odd_sums, load_ints(mantissas + 4))),
                     hn::BitCast(wide, load_ints(addends + kVectorBytes)));
  if constexpr (!kRectified) {
    even = hn::Sub(even, hn::And(hn::BitCast(wide, negative), hn::Set(wide, UINT32_MAX)));
    odd = hn::Sub(odd, hn::ShiftRight<32>(hn::BitCast(wide, negative)));
  }
  const Ints high = high_halves(hn::BitCast(kI32, even), hn::BitCast(kI32, odd));
#endif
  return shift_lanes<ScaleField::right_shift>(high, block);
#endif
}

/// Scaling::float32, of sums that already hold their bias. Beyond 512 steps every byte saturates.
HWY_INLINE Ints scale_in_float32(Ints sums, const std::byte* block) {
  const Floats multipliers = hn::BitCast(kF32, scale_field(block, ScaleField::mantissa));
  return nearest_ints(clamp_floats(hn::Mul(hn::ConvertTo(kF32, sums), multipliers), -512, 512));
}

/// The output steps of real values, before rounding. NaN becomes 0.
HWY_INLINE Floats unrounded_steps(Floats values, Floats scale) {
  const Floats exact = divide(values, scale);
  return hn::IfThenZeroElse(hn::IsNaN(exact), clamp_floats(exact, -512, 512));
}

/// Adds the block's bias, then scales.
template <bool kRectified>
HWY_INLINE Ints requantize(Ints sums, const std::byte* block) {
  return scale_fixed_point<kRectified>(wrapping_add(sums, scale_field(block, ScaleField::bias)),
                                       block);
}

/// Adds the zero point to four vectors of output steps, clamps them, and stores their 4 * kLanes
/// bytes. Saturating packs do part of the clamping, and the rest is done on a quarter of the
/// vectors.
class ByteWriter {
 public:
#if HWY_TARGET == HWY_SCALAR
  explicit ByteWriter(ByteOutput byte_format) : byte_format_(byte_format) {}

  void store(Ints a, Ints b, Ints c, Ints d, std::byte* to) const {
    for (const Ints steps : {a, b, c, d}) {
      const int64_t value = int64_t{steps.raw} + byte_format_.zero_point;
      *to++ = static_cast<std::byte>(
          std::clamp<int64_t>(value, byte_format_.min, byte_format_.max) ^ byte_format_.flip);
    }
  }

 private:
  ByteOutput byte_format_;
#else
  explicit HWY_INLINE ByteWriter(ByteOutput byte_format)
      : zero_point_(hn::Set(Shorts(), byte_format.zero_point)),
        min_(hn::Set(Bytes(), byte_format.min)),
        max_(hn::Set(Bytes(), byte_format.max)),
        flip_(hn::Set(Bytes(), byte_format.flip)) {}

  HWY_INLINE void store(Ints a, Ints b, Ints c, Ints d, std::byte* to) const {
    const auto bytes =
        pack(hn::SaturatedAdd(pack(a, b), zero_point_), hn::SaturatedAdd(pack(c, d), zero_point_));
    hn::StoreU(hn::Xor(hn::Min(hn::Max(bytes, min_), max_), flip_), Bytes(),
               reinterpret_cast<uint8_t*>(to));
  }

 private:
  using Shorts = hn::ScalableTag<int16_t>;
  using Bytes = hn::ScalableTag<uint8_t>;
  using ShortVector = hn::Vec<Shorts>;
  using ByteVector = hn::Vec<Bytes>;

  // x86 packs within 128-bit blocks; one permutation at the end undoes that for both steps.
#if FERRULE_X86_BITS == 512
  static HWY_INLINE ShortVector pack(Ints a, Ints b) { return {_mm512_packs_epi32(a.raw, b.raw)}; }
  static HWY_INLINE ByteVector pack(ShortVector a, ShortVector b) {
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return {_mm512_permutexvar_epi32(order, _mm512_packus_epi16(a.raw, b.raw))};
  }
#elif FERRULE_X86_BITS == 256
  static HWY_INLINE ShortVector pack(Ints a, Ints b) { return {_mm256_packs_epi32(a.raw, b.raw)}; }
  static HWY_INLINE ByteVector pack(ShortVector a, ShortVector b) {
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    return {_mm256_permutevar8x32_epi32(_mm256_packus_epi16(a.raw, b.raw), order)};
  }
#elif FERRULE_X86_BITS == 128
  static HWY_INLINE ShortVector pack(Ints a, Ints b) { return {_mm_packs_epi32(a.raw, b.raw)}; }
  static HWY_INLINE ByteVector pack(ShortVector a, ShortVector b) {
    return {_mm_packus_epi16(a.raw, b.raw)};
  }
#elif defined(FERRULE_ISA_WASM)
  static HWY_INLINE ShortVector pack(Ints a, Ints b) {
    return {wasm_i16x8_narrow_i32x4(a.raw, b.raw)};
  }
  static HWY_INLINE ByteVector pack(ShortVector a, ShortVector b) {
    return {wasm_u8x16_narrow_i16x8(a.raw, b.raw)};
  }
#else
  static HWY_INLINE ShortVector pack(Ints a, Ints b) {
    return ShortVector(vcombine_s16(vqmovn_s32(a.raw), vqmovn_s32(b.raw)));
  }
  static HWY_INLINE ByteVector pack(ShortVector a, ShortVector b) {
    return ByteVector(vcombine_u8(vqmovun_s16(a.raw), vqmovun_s16(b.raw)));
  }
#endif

  ShortVector zero_point_;
  ByteVector min_;
  ByteVector max_;
  ByteVector flip_;
#endif
};

/// The bytes of kCount vectors of output steps, in order, ready to be copied to their places.
template <size_t kCount>
struct NarrowedBytes {
  HWY_INLINE NarrowedBytes(const Ints (&steps)[kCount], const ByteWriter& writer) {
    constexpr size_t kLast = kCount - 1;
    FERRULE_UNROLL
    for (size_t i = 0; i < kCount; i += 4) {
      writer.store(steps[i], steps[std::min(i + 1, kLast)], steps[std::min(i + 2, kLast)],
                   steps[std::min(i + 3, kLast)], bytes + i * kLanes);
    }
  }

  alignas(kVectorBytes) std::byte bytes[(kCount + 3) / 4 * kVectorBytes];
};

/// Stores `count` bytes, or 4 * kLanes if that is fewer. `steps` must have as many.
template <size_t kCount>
HWY_INLINE void store_bytes(const Ints (&steps)[kCount], const ByteWriter& writer, std::byte* to,
                            size_t count) {
  if constexpr (kCount == 4) {
    if (HWY_LIKELY(count >= kVectorBytes)) {
      return writer.store(steps[0], steps[1], steps[2], steps[3], to);
    }
  }
  copy_few<kVectorBytes / 2>(to, NarrowedBytes(steps, writer).bytes, count);
}

/// Stores `count` output steps from memory as bytes.
HWY_INLINE void narrow_steps(const int32_t* from, size_t count, const ByteWriter& writer,
                             std::byte* to) {
  for (size_t i = 0; i < count; i += 4 * kLanes) {
    Ints steps[4];
    FERRULE_UNROLL
    for (size_t v = 0; v < 4; ++v) steps[v] = load_ints(from + std::min(i + v * kLanes, count - 1));
    store_bytes(steps, writer, to + i, count - i);
  }
}

FERRULE_END_KERNELS

// Multiplies four unsigned codes in each lane by four int8 values, exactly.
//
// Only VNNI takes whole bytes, and adds straight to 32-bit sums. Elsewhere the codes have at most
// four bits, and go into partial sums, which hold eight such steps: 8 * 2 * 15 * 128 fits an int16.
#pragma once

#include "kernels/gemm/integer_dots-inl.h"

FERRULE_BEGIN_KERNELS

struct CodeDot {
#if defined(FERRULE_VNNI)
  static constexpr bool kHasPartialSums = false;

  static HWY_INLINE void multiply_add(Ints codes, Ints values, Ints& sums) {
    Int8Dot::multiply_add(codes, values, sums);
  }
  static HWY_INLINE Ints widen(Ints partial) { return partial; }
#elif defined(FERRULE_X86_BITS)
  static constexpr bool kHasPartialSums = true;

  static HWY_INLINE void multiply_add(Ints codes, Ints values, Ints& partial) {
    partial.raw =
        FERRULE_X86(add_epi16)(partial.raw, FERRULE_X86(maddubs_epi16)(codes.raw, values.raw));
    pin(partial);
  }
  static HWY_INLINE Ints widen(Ints partial) {
    return {FERRULE_X86(madd_epi16)(partial.raw, FERRULE_X86(set1_epi16)(1))};
  }
#elif defined(FERRULE_ISA_NEON_DOT)
  static constexpr bool kHasPartialSums = true;

  static HWY_INLINE void multiply_add(Ints codes, Ints values, Ints& partial) {
    Int8Dot::multiply_add(vreinterpretq_s8_s32(codes.raw), vreinterpretq_s8_s32(values.raw),
                          partial);
  }
  static HWY_INLINE Ints widen(Ints partial) { return partial; }
#elif defined(FERRULE_NEON)
  static constexpr bool kHasPartialSums = true;

  static HWY_INLINE void multiply_add(Ints codes, Ints values, Ints& partial) {
    const int8x16_t a = vreinterpretq_s8_s32(codes.raw);
    const int8x16_t b = vreinterpretq_s8_s32(values.raw);
    const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
    const int16x8_t high = vmull_s8(vget_high_s8(a), vget_high_s8(b));
#if defined(FERRULE_NEON64)
    const int16x8_t pairs = vpaddq_s16(low, high);
#else
    const int16x8_t pairs = vcombine_s16(vpadd_s16(vget_low_s16(low), vget_high_s16(low)),
                                         vpadd_s16(vget_low_s16(high), vget_high_s16(high)));
#endif
    partial = Ints(vreinterpretq_s32_s16(vaddq_s16(vreinterpretq_s16_s32(partial.raw), pairs)));
  }
  static HWY_INLINE Ints widen(Ints partial) {
    return Ints(vpaddlq_s16(vreinterpretq_s16_s32(partial.raw)));
  }
#elif defined(FERRULE_ISA_WASM)
  static constexpr bool kHasPartialSums = true;

  static HWY_INLINE void multiply_add(Ints codes, Ints values, Ints& partial) {
    const auto odd = [](v128_t bytes) { return Ints{wasm_i16x8_shr(bytes, 8)}; };
    const auto even = [&](v128_t bytes) { return odd(wasm_i16x8_shl(bytes, 8)); };
    Int16Dot::multiply_add(even(codes.raw), even(values.raw), partial);
    Int16Dot::multiply_add(odd(codes.raw), odd(values.raw), partial);
  }
  static HWY_INLINE Ints widen(Ints partial) { return partial; }
#else
  static constexpr bool kHasPartialSums = true;

  static void multiply_add(Ints codes, Ints values, Ints& partial) {
    const auto a = std::bit_cast<std::array<uint8_t, 4> >(codes.raw);
    const auto b = std::bit_cast<std::array<int8_t, 4> >(values.raw);
    for (size_t i = 0; i < a.size(); ++i) partial.raw += a[i] * b[i];
  }
  static Ints widen(Ints partial) { return partial; }
#endif
};

FERRULE_END_KERNELS

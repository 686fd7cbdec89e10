// The vector types of this instruction set, and the operations on them that all kernels share.
// Kernels compute in 32-bit lanes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernels/core/dispatch.h"
#include "kernels/core/target-inl.h"

FERRULE_BEGIN_KERNELS

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<int32_t> kI32;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;

inline constexpr size_t kVectorBytes = sizeof(Floats);
inline constexpr size_t kLanes = kVectorBytes / sizeof(float);
static_assert(kLanes == lanes_of(Isa::FERRULE_ISA));
#if defined(FERRULE_NEON64) || FERRULE_X86_BITS == 512
inline constexpr size_t kRegisters = 32;
#else
inline constexpr size_t kRegisters = 16;
#endif

HWY_INLINE Floats load_floats(const void* from) {
  return hn::LoadU(kF32, static_cast<const float*>(from));
}
HWY_INLINE Ints load_ints(const void* from) {
  return hn::LoadU(kI32, static_cast<const int32_t*>(from));
}
HWY_INLINE void store_floats(Floats values, void* to) {
  hn::StoreU(values, kF32, static_cast<float*>(to));
}
HWY_INLINE void store_ints(Ints values, void* to) {
  hn::StoreU(values, kI32, static_cast<int32_t*>(to));
}

/// One byte per lane, zero-extended.
HWY_INLINE Ints load_bytes(const void* from) {
  const hn::Rebind<uint8_t, hn::ScalableTag<int32_t>> bytes;
  return hn::PromoteTo(kI32, hn::LoadU(bytes, static_cast<const uint8_t*>(from)));
}

/// One bfloat16 per lane: the upper half of a float.
HWY_INLINE Floats load_bfloat16s(const void* from) {
  const hn::ScalableTag<uint32_t> words;
  const hn::Rebind<uint16_t, decltype(words)> halves;
  const auto upper = hn::PromoteTo(words, hn::LoadU(halves, static_cast<const uint16_t*>(from)));
  return hn::BitCast(kF32, hn::ShiftLeft<16>(upper));
}

/// One finite float16 per lane.
HWY_INLINE Floats load_float16s(const void* from) {
  const hn::Rebind<hwy::float16_t, decltype(kF32)> halves;
  return hn::PromoteTo(kF32, hn::LoadU(halves, static_cast<const hwy::float16_t*>(from)));
}

/// Asks for a line to be brought to the second-level cache. The address need not be in any object.
HWY_INLINE void prefetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

/// Copies `count` < 2 * kLargest bytes, a multiple of kSmallest, with no call and no loop.
template <size_t kLargest, size_t kSmallest = 1>
HWY_INLINE void copy_few(std::byte* to, const std::byte* from, size_t count) {
#if FERRULE_X86_BITS == 512
  if constexpr (kLargest > 0 && kLargest < kVectorBytes) {
    const __mmask64 present = (uint64_t{1} << count % (2 * kLargest)) - 1;
    return _mm512_mask_storeu_epi8(to, present, _mm512_maskz_loadu_epi8(present, from));
  }
#endif
  if constexpr (kLargest >= kSmallest) {
    if ((count & kLargest) != 0) {
      std::memcpy(to, from, kLargest);
      to += kLargest;
      from += kLargest;
    }
    copy_few<kLargest / 2, kSmallest>(to, from, count);
  }
}

/// Stores the first `count` lanes, or all of them. The masked stores of AVX2 are slow on AMD
/// processors; those of AVX-512 are not.
HWY_INLINE void store_floats(Floats values, std::byte* to, size_t count) {
  if (HWY_LIKELY(count >= kLanes)) return store_floats(values, to);
#if FERRULE_X86_BITS == 512
  _mm512_mask_storeu_ps(to, hn::FirstN(kF32, count).raw, values.raw);
#else
  alignas(kVectorBytes) std::byte spilled[kVectorBytes];
  store_floats(values, spilled);
  copy_few<kVectorBytes / 2, sizeof(float)>(to, spilled, count * sizeof(float));
#endif
}

/// Correctly rounded. 32-bit Arm has only an estimate for vectors, so it divides lane by lane.
HWY_INLINE Floats divide(Floats a, Floats b) {
#if defined(FERRULE_NEON32)
  FERRULE_UNROLL
  for (size_t i = 0; i < kLanes; ++i) a.raw[i] /= b.raw[i];
  return a;
#else
  return hn::Div(a, b);
#endif
}

/// These give NaN where `values` has one. `limit` must not be NaN.
HWY_INLINE Floats at_least(Floats values, Floats limit) {
#if defined(FERRULE_X86_BITS)
  return hn::Max(limit, values);  // x86 returns its second operand when they are unordered.
#elif defined(FERRULE_NEON)
  return Floats(vmaxq_f32(values.raw, limit.raw));
#elif defined(FERRULE_ISA_WASM)
  return {wasm_f32x4_pmax(values.raw, limit.raw)};
#else
  return hn::IfThenElse(hn::Lt(values, limit), limit, values);
#endif
}
HWY_INLINE Floats at_most(Floats values, Floats limit) {
#if defined(FERRULE_X86_BITS)
  return hn::Min(limit, values);
#elif defined(FERRULE_NEON)
  return Floats(vminq_f32(values.raw, limit.raw));
#elif defined(FERRULE_ISA_WASM)
  return {wasm_f32x4_pmin(values.raw, limit.raw)};
#else
  return hn::IfThenElse(hn::Gt(values, limit), limit, values);
#endif
}
HWY_INLINE Floats clamp_floats(Floats values, float min, float max) {
  return at_most(at_least(values, hn::Set(kF32, min)), hn::Set(kF32, max));
}

/// Whether a clamp's bound is finite.
HWY_INLINE bool is_limit(float bound) { return std::bit_cast<uint32_t>(bound) << 1 < 0xFF000000; }

/// Clamps a tile of sums. Applying a limit costs as much as a multiply-add, so infinite limits are
/// skipped.
template <size_t kCount>
HWY_INLINE void clamp_tile(Floats (&sums)[kCount], float min, float max) {
  if (is_limit(min)) {
    FERRULE_UNROLL
    for (Floats& sum : sums) sum = at_least(sum, hn::Set(kF32, min));
  }
  if (is_limit(max)) {
    FERRULE_UNROLL
    for (Floats& sum : sums) sum = at_most(sum, hn::Set(kF32, max));
  }
}

/// The larger and the smaller, or NaN if either is.
HWY_INLINE Floats larger(Floats a, Floats b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b));
}
HWY_INLINE Floats smaller(Floats a, Floats b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b));
}

/// a + b, wrapping round as the vector instruction does. Highway's scalar target may trap instead.
HWY_INLINE Ints wrapping_add(Ints a, Ints b) {
  const hn::ScalableTag<uint32_t> unsigned_lanes;
  return hn::BitCast(kI32, hn::Add(hn::BitCast(unsigned_lanes, a), hn::BitCast(unsigned_lanes, b)));
}

/// Rounds to the nearest integer, ties to even. Lanes that do not fit an int32 give any value:
/// Highway's NearestInt spends three more instructions on x86 to saturate them.
HWY_INLINE Ints nearest_ints(Floats values) {
#if defined(FERRULE_X86_BITS)
  return {FERRULE_X86(cvtps_epi32)(values.raw)};
#else
  return hn::NearestInt(values);
#endif
}

/// Keeps `value` in a register of its own. Without it GCC reorders chains of integer sums, runs out
/// of registers, and halves the speed of a GEMM.
template <typename Vector>
HWY_INLINE void pin([[maybe_unused]] Vector& value) {
#if defined(FERRULE_X86_BITS) && !defined(__clang__)
  asm("" : "+v"(value.raw));
#endif
}

FERRULE_END_KERNELS

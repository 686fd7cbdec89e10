// The exact integer multiply-adds of each instruction set, as the Dot types that gemm_tile-inl.h
// describes. These are raw intrinsics because Highway 1.0 has no 8-bit dot product. None of them
// saturates.
//
// Int16Dot takes int16 rows and weights. Int8Dot takes int8 weights: with a dot-product instruction
// it takes 8-bit rows too, and otherwise it widens the weights as it loads them, which costs time
// and saves memory traffic.
#pragma once

#include "kernels/core/vector-inl.h"
#include "kernels/gemm/gemm.h"

FERRULE_BEGIN_KERNELS

template <typename T>
HWY_INLINE T load_unaligned(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

#if defined(FERRULE_X86_BITS) || defined(FERRULE_ISA_WASM)

#if defined(FERRULE_ISA_AVX512_VNNI)
#define FERRULE_VNNI(operation) _mm512_##operation##_epi32
#elif defined(FERRULE_ISA_AVX2_VNNI)
#define FERRULE_VNNI(operation) _mm256_##operation##_avx_epi32
#endif

/// Left to itself, GCC adds into a temporary and copies it back, which costs a GEMM a sixth of its
/// speed.
HWY_INLINE void add_in_place(Ints& sums, Ints addend) {
#if defined(__clang__)
  sums = hn::Add(sums, addend);
#elif FERRULE_X86_BITS == 128
  asm("paddd %1, %0" : "+x"(sums.raw) : "x"(addend.raw));
#else
  asm("vpaddd %1, %0, %0" : "+v"(sums.raw) : "v"(addend.raw));
#endif
}

struct Int16Dot {
  using Sums = Ints;
  // With narrower vectors the multiplications are the bottleneck, so prefetching does not help.
  static constexpr bool kLooksAhead = kLanes == 16;
  // Unrolling, as the float GEMM does, is up to 5% slower on Zen 3 with AVX2, since GCC spills the
  // sums between the loops.
  static constexpr size_t kUnroll = 1;
  static constexpr size_t kGroup = 2;
  static constexpr size_t kRowBytes = 4;
  static constexpr size_t kWeightBytes = kVectorBytes;
  static constexpr size_t kTemporaries = 2;

  static HWY_INLINE Ints load_weights(const std::byte* from) { return load_ints(from); }
  static HWY_INLINE Ints broadcast(const std::byte* from) {
    return hn::Set(kI32, load_unaligned<int32_t>(from));
  }
  static HWY_INLINE void multiply_add(Ints values, Ints weights, Ints& sums) {
#if defined(FERRULE_VNNI)
    sums.raw = FERRULE_VNNI(dpwssd)(sums.raw, values.raw, weights.raw);
    pin(sums);
#elif defined(FERRULE_ISA_WASM)
    add_in_place(sums, Ints{wasm_i32x4_dot_i16x8(values.raw, weights.raw)});
#else
    add_in_place(sums, Ints{FERRULE_X86(madd_epi16)(values.raw, weights.raw)});
#endif
  }
};

#if defined(FERRULE_VNNI)
struct Int8Dot : Int16Dot {
  static constexpr RowFormat kRowFormat = RowFormat::uint8;
  static constexpr bool kLooksAhead = true;
  static constexpr size_t kGroup = 4;
  static constexpr size_t kTemporaries = 1;

  static HWY_INLINE void multiply_add(Ints values, Ints weights, Ints& sums) {
    sums.raw = FERRULE_VNNI(dpbusd)(sums.raw, values.raw, weights.raw);
    pin(sums);
  }
};

#else
struct Int8Dot : Int16Dot {
  static constexpr RowFormat kRowFormat = RowFormat::int16;
  static constexpr size_t kWeightBytes = kVectorBytes / 2;

  static HWY_INLINE Ints load_weights(const std::byte* from) {
    const hn::ScalableTag<int16_t> shorts;
    const hn::Rebind<int8_t, decltype(shorts)> bytes;
    return hn::BitCast(
        kI32, hn::PromoteTo(shorts, hn::LoadU(bytes, reinterpret_cast<const int8_t*>(from))));
  }
};
#endif

#elif defined(FERRULE_NEON)

struct Int16Dot {
  using Sums = Ints;
  static constexpr bool kLooksAhead = false;
  static constexpr bool kMultipliesByLane = true;
  static constexpr size_t kUnroll = 4;
  static constexpr size_t kGroup = 1;
  static constexpr size_t kRowBytes = 2;
  static constexpr size_t kWeightBytes = 2 * kLanes;
  static constexpr size_t kTemporaries = 1;

  static HWY_INLINE int16x4_t load_weights(const std::byte* from) {
    return vld1_s16(reinterpret_cast<const int16_t*>(from));
  }
  static HWY_INLINE int16x4_t broadcast(const std::byte* from) {
    return vdup_n_s16(load_unaligned<int16_t>(from));
  }
  static HWY_INLINE void multiply_add(int16x4_t values, int16x4_t weights, Ints& sums) {
    sums = Ints(vmlal_s16(sums.raw, values, weights));
  }
  static HWY_INLINE int16x4_t load_steps(const std::byte* from) { return load_weights(from); }
  template <int kLane>
  static HWY_INLINE void multiply_add_lane(int16x4_t values, int16x4_t weights, Ints& sums) {
    sums = Ints(vmlal_lane_s16(sums.raw, weights, values, kLane));
  }
};

#if defined(FERRULE_ISA_NEON_DOT)
struct Int8Dot : Int16Dot {
  static constexpr RowFormat kRowFormat = RowFormat::int8;
  static constexpr size_t kGroup = 4;
  static constexpr size_t kRowBytes = 4;
  static constexpr size_t kWeightBytes = kVectorBytes;

  static HWY_INLINE int8x16_t load_weights(const std::byte* from) {
    return vld1q_s8(reinterpret_cast<const int8_t*>(from));
  }
  static HWY_INLINE int8x16_t broadcast(const std::byte* from) {
    return vreinterpretq_s8_s32(vdupq_n_s32(load_unaligned<int32_t>(from)));
  }
  static HWY_INLINE void multiply_add(int8x16_t values, int8x16_t weights, Ints& sums) {
    sums = Ints(vdotq_s32(sums.raw, values, weights));
  }
  static HWY_INLINE int8x16_t load_steps(const std::byte* from) { return load_weights(from); }
  template <int kLane>
  static HWY_INLINE void multiply_add_lane(int8x16_t values, int8x16_t weights, Ints& sums) {
    sums = Ints(vdotq_laneq_s32(sums.raw, weights, values, kLane));
  }
};
#else
struct Int8Dot : Int16Dot {
  static constexpr RowFormat kRowFormat = RowFormat::int16;
  static constexpr size_t kWeightBytes = kLanes;

  static HWY_INLINE int16x4_t load_weights(const std::byte* from) {
    return vget_low_s16(vmovl_s8(vld1_s8(reinterpret_cast<const int8_t*>(from))));
  }
};
#endif

#else

template <typename Weight>
struct ScalarDot {
  using Sums = Ints;
  static constexpr bool kLooksAhead = false;
  static constexpr size_t kUnroll = 1;
  static constexpr RowFormat kRowFormat = RowFormat::int16;
  static constexpr size_t kGroup = 1;
  static constexpr size_t kRowBytes = 2;
  static constexpr size_t kWeightBytes = sizeof(Weight);
  static constexpr size_t kTemporaries = 8;  // The row pointers share these registers.

  static int32_t load_weights(const std::byte* from) { return load_unaligned<Weight>(from); }
  static int32_t broadcast(const std::byte* from) { return load_unaligned<int16_t>(from); }
  static void multiply_add(int32_t value, int32_t weight, Ints& sum) {
    sum = wrapping_add(sum, hn::Set(kI32, value * weight));
  }
};
using Int16Dot = ScalarDot<int16_t>;
using Int8Dot = ScalarDot<int8_t>;

#endif

FERRULE_END_KERNELS

// Sets Highway up for the one instruction set that FERRULE_ISA names. Kernels go between
// FERRULE_BEGIN_KERNELS and FERRULE_END_KERNELS, which enable its instructions.
#pragma once

// clang-format off
#if defined(FERRULE_ISA_SCALAR)
#  define HWY_COMPILE_ONLY_SCALAR
#else
#  define HWY_COMPILE_ONLY_STATIC
#  define HWY_DISABLE_PCLMUL_AES
#  define HWY_BROKEN_TARGETS 0
#  if defined(FERRULE_ISA_SSE4)
#    define HWY_BASELINE_TARGETS HWY_SSE4
#    define FERRULE_X86_BITS 128
#    define FERRULE_X86(operation) _mm_##operation
#  elif defined(FERRULE_ISA_AVX2) || defined(FERRULE_ISA_AVX2_VNNI)
#    define HWY_BASELINE_TARGETS HWY_AVX2
#    define FERRULE_X86_BITS 256
#    define FERRULE_X86(operation) _mm256_##operation
#  elif defined(FERRULE_ISA_AVX512) || defined(FERRULE_ISA_AVX512_VNNI)
#    define HWY_BASELINE_TARGETS HWY_AVX3
#    define FERRULE_X86_BITS 512
#    define FERRULE_X86(operation) _mm512_##operation
#  elif !defined(FERRULE_ISA_WASM)
#    define FERRULE_NEON
#    if defined(__aarch64__)
#      define FERRULE_NEON64
#    else
#      define FERRULE_NEON32
#    endif
#  endif
#endif

#if defined(__GNUC__) && !defined(__clang__)
// GCC 12's own AVX-512 intrinsics start from a vector that is left undefined on purpose.
#  pragma GCC diagnostic ignored "-Wuninitialized"
#  pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <hwy/highway.h>

#if defined(FERRULE_ISA_AVX2_VNNI)
#  define FERRULE_FEATURES HWY_TARGET_STR ",avxvnni"
#elif defined(FERRULE_ISA_AVX512_VNNI)
#  define FERRULE_FEATURES HWY_TARGET_STR ",avx512vnni"
#elif defined(FERRULE_ISA_NEON_I8MM)
#  define FERRULE_ISA_NEON_DOT
#  define FERRULE_FEATURES "arch=armv8.2-a+dotprod+i8mm+crypto"
#elif defined(FERRULE_ISA_NEON_DOT)
#  define FERRULE_FEATURES "arch=armv8.2-a+dotprod+crypto"
#elif defined(HWY_TARGET_STR)
#  define FERRULE_FEATURES HWY_TARGET_STR
#endif

#if defined(FERRULE_FEATURES)
#  define FERRULE_BEGIN_KERNELS \
     HWY_PUSH_ATTRIBUTES(FERRULE_FEATURES) namespace ferrule::kernels::FERRULE_ISA {
#  define FERRULE_END_KERNELS } HWY_POP_ATTRIBUTES
#else
#  define FERRULE_BEGIN_KERNELS namespace ferrule::kernels::FERRULE_ISA {
#  define FERRULE_END_KERNELS }
#endif
// clang-format on

namespace ferrule::kernels {
/// Whether to leave out the specialisations that gain least for their size.
#ifdef __OPTIMIZE_SIZE__
constexpr bool kFavoursSize = true;
#else
constexpr bool kFavoursSize = false;
#endif
}  // namespace ferrule::kernels

/// Loops over registers must be unrolled whole, or their arrays would live in memory.
#define FERRULE_UNROLL _Pragma("GCC unroll 32")

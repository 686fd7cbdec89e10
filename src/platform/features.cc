#include "platform/processor.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace ferrule::platform {

#if defined(__x86_64__)
namespace {

/// A leaf of the cpuid instruction; all zeros if the processor lacks it.
struct Leaf {
  Leaf(unsigned leaf, unsigned subleaf) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }

  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/// The kinds of registers that the operating system saves when it switches threads.
unsigned saved_registers() {
  if (!has_all(Leaf(1, 0).ecx, bit_OSXSAVE)) return 0;
  unsigned low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

}  // namespace

ProcessorFeatures processor_features() {
  constexpr unsigned kAvxRegisters = 0x06;
  constexpr unsigned kAvx512Registers = 0xE6;
  const Leaf basic(1, 0);
  const Leaf extended(7, 0);
  const unsigned saved = saved_registers();
  const bool avx = has_all(saved, kAvxRegisters);
  const bool avx512 =
      has_all(saved, kAvx512Registers) &&
      has_all(extended.ebx, bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW);
  return {.sse4_2 = has_all(basic.ecx, bit_SSE4_2),
          .avx2 = avx && has_all(extended.ebx, bit_AVX2),
          .fma = avx && has_all(basic.ecx, bit_FMA),
          .bmi2 = has_all(extended.ebx, bit_BMI2),
          .avx_vnni = avx && has_all(Leaf(7, 1).eax, bit_AVXVNNI),
          .avx512 = avx512,
          .avx512_vnni = avx512 && has_all(extended.ecx, bit_AVX512VNNI)};
}

#elif defined(__APPLE__)
ProcessorFeatures processor_features() {
  const auto has = [](const char* name) {
    int value = 0;
    size_t size = sizeof(value);
    return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
  };
  return {.neon = true,
          .neon_dot = has("hw.optional.arm.FEAT_DotProd"),
          .neon_i8mm = has("hw.optional.arm.FEAT_I8MM")};
}

#elif defined(__aarch64__)
ProcessorFeatures processor_features() {
  return {.neon = true,
          .neon_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          .neon_i8mm = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
}

// The remaining systems choose when the program is compiled.
#elif defined(__ARM_NEON)
ProcessorFeatures processor_features() { return {.neon = true}; }
#elif defined(__wasm_simd128__)
ProcessorFeatures processor_features() { return {.wasm_simd = true}; }
#else
ProcessorFeatures processor_features() { return {}; }
#endif

}  // namespace ferrule::platform

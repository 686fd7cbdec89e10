// What the processor can do, and how many of its cores this process may use.
//
// No library does the detection. Highway 1.0 knows neither AVX-VNNI nor sdot, and its NEON target
// asks for AES, which common boards lack. Debian 12's cpuinfo does not know AVX-VNNI.
#pragma once

namespace ferrule::platform {

/// A feature counts only if the operating system supports it too.
struct ProcessorFeatures {
  bool sse4_2 = false;
  bool avx2 = false;
  bool fma = false;
  bool bmi2 = false;
  /// The 256-bit dot products.
  bool avx_vnni = false;
  /// The F, VL, DQ and BW parts.
  bool avx512 = false;
  bool avx512_vnni = false;
  bool neon = false;
  bool neon_dot = false;
};

ProcessorFeatures processor_features();

/// How many threads can run at once, given this process's affinity and CPU quota.
int available_processors();

/// For each iteration of a loop that waits for another thread.
inline void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace ferrule::platform

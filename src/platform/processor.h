// What the processor can do, and how many of its cores this process may use.
//
// No library does the detection. Highway 1.0 knows neither AVX-VNNI nor sdot, and its NEON target
// asks for AES, which common boards lack. Debian 12's cpuinfo does not know AVX-VNNI.
#pragma once

#include <thread>
#include <vector>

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

/// The processors that a thread may run on. A new thread starts with those of its creator.
class Affinity {
 public:
  static Affinity of_this_thread();
  static Affinity of_main_thread();

  /// 0 if the system does not say.
  int count() const noexcept { return static_cast<int>(processors_.size()); }
  /// Has no effect where the system refuses.
  void apply_to(std::thread& thread) const noexcept;

 private:
  explicit Affinity(int thread_id);

  std::vector<int> processors_;
};

/// For each iteration of a loop that waits for another thread.
inline void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace ferrule::platform

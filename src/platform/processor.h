// What the processor can do, and how many of its cores this process may use.
//
// No library does the detection. Highway 1.0 knows neither AVX-VNNI nor sdot, and its NEON target
// asks for AES, which common boards lack. Debian 12's cpuinfo does not know AVX-VNNI.
#pragma once

#include <filesystem>
#include <thread>
#include <utility>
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
  bool neon_i8mm = false;
  bool wasm_simd = false;
};

ProcessorFeatures processor_features();

/// How many threads can run at once, given this process's affinity and CPU quota.
int available_processors();
/// The same without little cores, for whose last task every step would have to wait.
int default_thread_count();

/// The processors that a thread may run on. A new thread starts with those of its creator.
class Affinity {
 public:
  /// Where the system describes each core.
  static constexpr const char* kCoresFolder = "/sys/devices/system/cpu";

  explicit Affinity(std::vector<int> processors) : processors_(std::move(processors)) {}
  static Affinity of_this_thread();
  static Affinity of_main_thread();

  /// 0 if the system does not say.
  int count() const noexcept { return static_cast<int>(processors_.size()); }
  /// On a processor with big and little cores, the fastest kinds of them that make up `count`.
  Affinity fastest(int count, const std::filesystem::path& folder = kCoresFolder) const;
  /// Those of the slowest kind, if it is much slower than the fastest.
  int count_little_cores(const std::filesystem::path& folder = kCoresFolder) const;
  friend bool operator==(const Affinity&, const Affinity&) = default;
  /// Has no effect where the system refuses.
  void apply_to(std::thread& thread) const noexcept;

 private:
  /// Cores of one kind can differ a little in their highest clock.
  static constexpr double kSameKind = 0.8;
  /// A Cortex-A53 or A55 has about half the capacity of the big core beside it, or less.
  static constexpr double kLittle = 0.65;

  /// Each processor's relative speed, or nothing if the system does not say.
  std::vector<int> capacities(const std::filesystem::path& folder) const;

  std::vector<int> processors_;
};

/// For each iteration of a loop that waits for another thread.
inline void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#elif defined(__ARM_NEON)
  asm volatile("yield");
#endif
}

}  // namespace ferrule::platform

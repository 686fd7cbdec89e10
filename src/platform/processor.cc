#include "platform/processor.h"

#include <sched.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <thread>

namespace ferrule::platform {
namespace {

int64_t processors_in_affinity_mask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
  return std::thread::hardware_concurrency();
}

/// A container's limit: version 2 of control groups keeps it in one file, and version 1 in two.
/// "max" and -1 mean that there is none.
int64_t processors_in_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : std::numeric_limits<int>::max();
}

#if defined(__x86_64__)
bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  constexpr unsigned kAvxVnniBit = 1U << 4;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 && (eax & kAvxVnniBit) != 0;
}
#endif

}  // namespace

ProcessorFeatures processor_features() {
  ProcessorFeatures has;
#if defined(__x86_64__)
  has.sse4_2 = __builtin_cpu_supports("sse4.2");
  has.avx2 = __builtin_cpu_supports("avx2");
  has.fma = __builtin_cpu_supports("fma");
  has.bmi2 = __builtin_cpu_supports("bmi2");
  has.avx_vnni = has.avx2 && has_avx_vnni();
  has.avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  has.avx512_vnni = __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__)
  has.neon = true;
  has.neon_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return has;
}

int available_processors() {
  static const int64_t quota = processors_in_quota();
  return static_cast<int>(std::max<int64_t>(1, std::min(processors_in_affinity_mask(), quota)));
}

}  // namespace ferrule::platform

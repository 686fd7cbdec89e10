#include "platform/processor.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <fstream>
#include <functional>
#include <optional>
#include <string>

#include "platform/cpu_quota.h"

namespace ferrule::platform {
namespace {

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
  has.neon_i8mm = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
#endif
  return has;
}

int available_processors() {
  static const std::optional<int> quota = cpu_quota();
  int count = Affinity::of_this_thread().count();
  if (count == 0) count = static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(count, quota.value_or(count)));
}

int default_thread_count() {
  const Affinity allowed = Affinity::of_this_thread();
  const int little = allowed.count_little_cores();
  const int available = available_processors();
  return little == 0 ? available : std::min(available, allowed.count() - little);
}

Affinity::Affinity(int thread_id) {
  cpu_set_t mask;
  if (sched_getaffinity(thread_id, sizeof(mask), &mask) != 0) return;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &mask)) processors_.push_back(processor);
  }
}

Affinity Affinity::of_this_thread() { return Affinity(0); }
Affinity Affinity::of_main_thread() { return Affinity(getpid()); }

std::vector<int> Affinity::capacities(const std::filesystem::path& folder) const {
  std::vector<int> capacities;
  for (const int processor : processors_) {
    std::ifstream file(folder / ("cpu" + std::to_string(processor)) / "cpu_capacity");
    if (!(file >> capacities.emplace_back())) return {};
  }
  return capacities;
}

Affinity Affinity::fastest(int count, const std::filesystem::path& folder) const {
  if (count >= this->count()) return *this;
  const std::vector<int> speeds = capacities(folder);
  if (speeds.empty()) return *this;
  std::vector<int> ranked = speeds;
  std::ranges::sort(ranked, std::greater());
  std::vector<int> chosen;
  for (size_t i = 0; i < processors_.size(); ++i) {
    if (speeds[i] >= kSameKind * ranked[static_cast<size_t>(count) - 1])
      chosen.push_back(processors_[i]);
  }
  return Affinity(std::move(chosen));
}

int Affinity::count_little_cores(const std::filesystem::path& folder) const {
  const std::vector<int> speeds = capacities(folder);
  if (speeds.empty()) return 0;
  const auto [slowest, fastest] = std::ranges::minmax(speeds);
  const double limit = std::min(slowest / kSameKind, fastest * kLittle);
  return static_cast<int>(std::ranges::count_if(speeds, [&](int speed) { return speed < limit; }));
}

void Affinity::apply_to(std::thread& thread) const noexcept {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int processor : processors_) CPU_SET(processor, &mask);
  pthread_setaffinity_np(thread.native_handle(), sizeof(mask), &mask);
}

}  // namespace ferrule::platform

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <thread>

#include "base/arithmetic.h"
#include "base/thread_pool.h"

namespace ferrule {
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
  return quota > 0 && period > 0 ? divide_up(quota, period) : std::numeric_limits<int>::max();
}

}  // namespace

int available_processors() {
  static const int64_t quota = processors_in_quota();
  return static_cast<int>(std::max<int64_t>(1, std::min(processors_in_affinity_mask(), quota)));
}

}  // namespace ferrule

#include "platform/clock.h"

#include <ctime>

namespace ferrule::platform {

std::chrono::nanoseconds coarse_time() noexcept {
#if defined(__linux__)
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
#else
  return std::chrono::steady_clock::now().time_since_epoch();
#endif
}

}  // namespace ferrule::platform

#include "platform/clock.h"

#include "platform/windows/system.h"

namespace ferrule::platform {

std::chrono::nanoseconds coarse_time() noexcept {
  return std::chrono::milliseconds(GetTickCount64());
}

}  // namespace ferrule::platform

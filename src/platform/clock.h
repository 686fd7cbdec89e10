// A clock that is cheap to read.
#pragma once

#include <chrono>

namespace ferrule::platform {

/// Monotonic time, in ticks of a few milliseconds. It suits a check before every step, where a
/// precise clock would cost more than a tiny step does.
std::chrono::nanoseconds coarse_time() noexcept;

}  // namespace ferrule::platform

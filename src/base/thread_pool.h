#pragma once

#include <cstddef>
#include <memory>

#include "ferrule/scheduler.h"
#include "platform/float_mode.h"

namespace ferrule {

/// The built-in scheduler. The caller is worker 0; the other threads start when first needed.
std::shared_ptr<Scheduler> make_thread_pool(int workers);

/// Calls `body(task, worker)` for each task in [0, count), in the caller's floating-point mode.
template <typename Body>
void parallel_for(Scheduler& scheduler, size_t count, const Body& body) noexcept {
  if (count == 1) {
    body(size_t{0}, 0);
    return;
  }
  struct Loop {
    const Body& body;
    platform::FloatMode mode;
  };
  const Loop loop{body, platform::FloatMode::of_this_thread()};
  scheduler.parallel_for(
      count,
      [](const void* context, size_t task, int worker) noexcept {
        const Loop& shared = *static_cast<const Loop*>(context);
        const platform::ScopedFloatMode scope(shared.mode);
        shared.body(task, worker);
      },
      &loop);
}

}  // namespace ferrule

#pragma once

#include <cstddef>
#include <memory>

#include "ferrule/scheduler.h"

namespace ferrule {

/// The built-in scheduler. The caller is worker 0; the other threads start when first needed.
std::shared_ptr<Scheduler> make_thread_pool(int workers);

/// Calls `body(task, worker)` for each task in [0, count).
template <typename Body>
void parallel_for(Scheduler& scheduler, size_t count, const Body& body) noexcept {
  if (count == 1) {
    body(size_t{0}, 0);
    return;
  }
  scheduler.parallel_for(
      count,
      [](const void* context, size_t task, int worker) noexcept {
        (*static_cast<const Body*>(context))(task, worker);
      },
      &body);
}

}  // namespace ferrule

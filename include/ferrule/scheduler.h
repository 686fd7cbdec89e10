#pragma once

#include <cstddef>

#include "ferrule/export.h"

namespace ferrule {

/// Runs a program's parallel loops. Implement it to put them on your application's own threads.
class FERRULE_API Scheduler {
 public:
  /// Does task number `task`. Calls that overlap in time have different `worker` numbers.
  using Task = void (*)(const void* context, size_t task, int worker) noexcept;

  Scheduler() = default;
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  virtual ~Scheduler() = default;

  /// Worker numbers are below this, which never changes.
  virtual int workers() const noexcept = 0;

  /// Calls `task` once for each number in [0, count) and returns when all are done. Several
  /// executions of one program may call this at the same time.
  virtual void parallel_for(size_t count, Task task, const void* context) noexcept = 0;
};

}  // namespace ferrule

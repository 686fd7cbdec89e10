// Cutting a step into tasks. Each output element is computed whole by one task, in the same order
// of operations however the step is cut, so the bits do not depend on the number of threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/aligned_buffer.h"
#include "base/arithmetic.h"
#include "base/thread_pool.h"

namespace ferrule::cpu {

/// The indices [begin, end).
struct IndexRange {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const noexcept { return end - begin; }
};

/// Part `index` of [0, total) cut into `parts` nearly equal ones. The larger parts are spread out,
/// so that workers, which each take a run of parts, get equal shares too.
inline IndexRange part_of(size_t total, size_t parts, size_t index) noexcept {
  if (parts == 1) return {0, total};
  return {total * index / parts, total * (index + 1) / parts};
}

/// Part `index` of [0, total) cut into `parts`, only at multiples of `unit`.
inline IndexRange part_of(size_t total, size_t parts, size_t index, size_t unit) noexcept {
  const IndexRange units = part_of(divide_up(total, unit), parts, index);
  return {units.begin * unit, std::min(units.end * unit, total)};
}

/// How many tasks to make of work that takes about `cycles`. Handing out a loop costs a microsecond
/// or two, so small work stays whole; large work gets a few tasks a worker, so that a slow core can
/// do fewer. On Zen 3, tasks as small as 1.5 microseconds gain nothing, and can cost several
/// percent with two threads.
inline size_t task_count(double cycles, int workers) noexcept {
  constexpr double kCyclesWorthSharing = 3'000;
  constexpr double kCyclesPerSpareTask = 60'000;
  constexpr double kMostTasksPerWorker = 4;
  const double each = cycles / workers;
  if (workers == 1 || each < kCyclesWorthSharing) {
    return static_cast<size_t>(std::clamp<double>(cycles / kCyclesWorthSharing, 1, workers));
  }
  const auto per_worker = std::clamp(each / kCyclesPerSpareTask, 1.0, kMostTasksPerWorker);
  return static_cast<size_t>(per_worker) * static_cast<size_t>(workers);
}

/// `needed` parts, or more: enough for `tasks`, in a number that the workers share evenly.
inline size_t balanced_parts(size_t needed, size_t tasks, int workers, size_t limit) noexcept {
  const size_t even = tasks > 1 ? round_up(needed, static_cast<size_t>(workers)) : needed;
  return std::clamp<size_t>(needed >= tasks ? even : tasks, 1, limit);
}

/// Hands out consecutive aligned parts of a scratch area, each followed by kReadSlack bytes that
/// kernels may read.
class ScratchLayout {
 public:
  size_t reserve(size_t bytes) {
    const size_t offset = size_;
    size_ = round_up(add_sizes(add_sizes(size_, bytes), kReadSlack), kAlignment);
    return offset;
  }
  size_t size() const noexcept { return size_; }

 private:
  size_t size_ = 0;
};

}  // namespace ferrule::cpu

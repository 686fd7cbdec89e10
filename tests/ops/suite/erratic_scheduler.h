#pragma once

#include <algorithm>
#include <cstddef>
#include <random>
#include <utility>
#include <vector>

#include "ferrule/scheduler.h"

namespace ferrule::testing {

/// Gives short ranges of a loop to its workers in a seeded random order, on the calling thread.
/// A real pool does that only now and then, when a core is slow.
class ErraticScheduler final : public Scheduler {
 public:
  ErraticScheduler(int workers, unsigned seed) : workers_(workers), random_(seed) {}

  int workers() const noexcept override { return workers_; }

  // NOLINTNEXTLINE(bugprone-exception-escape): a test may end when memory does.
  void parallel_for(size_t count, Task task, const void* context) noexcept override {
    std::vector<std::pair<size_t, size_t>> stretches;
    for (size_t begin = 0; begin < count; begin = stretches.back().second) {
      stretches.emplace_back(begin, std::min<size_t>(count, begin + 1 + random_() % 8));
    }
    std::ranges::shuffle(stretches, random_);
    for (const auto& [begin, end] : stretches) {
      const auto worker = static_cast<int>(random_() % static_cast<unsigned>(workers_));
      for (size_t i = begin; i < end; ++i) task(context, i, worker);
    }
  }

 private:
  int workers_;
  std::mt19937 random_;
};

}  // namespace ferrule::testing

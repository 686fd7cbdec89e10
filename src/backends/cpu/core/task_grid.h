// Divides a step into small tasks without repeating their set-up.
//
// Cores are seldom equally fast, so a step should end with small tasks that the faster cores can
// take over. But a task has a set-up, such as widening its pixels, which its neighbours share. A
// worker mostly takes consecutive tasks, so each task is told what the worker's scratch still holds
// from the tasks before.
#pragma once

#include <algorithm>
#include <cstddef>
#include <new>

#include "backends/backend.h"
#include "backends/cpu/core/tasks.h"

namespace ferrule::cpu {

/// Cuts a step into regions of the image, each with the same slices of channels.
class TaskGrid {
 public:
  struct Task {
    size_t region;
    IndexRange slices;
    /// This worker's last task was in the same region.
    bool holds_region;
    /// This worker has just done the same slices of the region before.
    bool follows_region;
    std::byte* scratch;
  };

  /// The fewest slices for one task. Narrower tasks would write parts of each other's cache lines.
  static size_t least_slices(size_t slice_bytes) noexcept {
    return divide_up(4 * kAlignment, slice_bytes);
  }

  TaskGrid() = default;
  /// The slices are first divided into `shares` groups: with 1 the workers divide the regions
  /// between them, and with one group per worker they divide the slices. The step takes about
  /// `cycles`, and no task gets fewer than `least` slices.
  TaskGrid(size_t regions, size_t slices, size_t shares, size_t least, double cycles, int workers,
           ScratchLayout& scratch)
      : regions_(regions),
        slices_(slices),
        shares_(std::min(shares, slices)),
        parts_(std::clamp<size_t>(divide_up(fine_task_count(cycles, workers), regions * shares_), 1,
                                  std::max<size_t>(1, slices / shares_ / least))),
        streak_at_(scratch.reserve(sizeof(Streak))),
        is_shared_(workers > 1) {}

  template <typename Work>
  void run(const StepContext& context, const Work& work) const noexcept {
    // A step of a tiny model would notice the divisions below.
    if (shares_ * regions_ * parts_ == 1)
      return work(Task{0, {0, slices_}, false, false, context.scratch(0)});
    for (int worker = 0; worker < context.scheduler->workers(); ++worker) {
      new (context.scratch(worker) + streak_at_) Streak{};
    }
    const auto run_task = [&](size_t task, int worker) {
      auto& streak = *reinterpret_cast<Streak*>(context.scratch(worker) + streak_at_);
      if (task != streak.end) streak.begin = task;
      streak.end = task + 1;
      const size_t done = task - streak.begin;
      const size_t part = task % parts_;
      const size_t region = task / parts_ % regions_;
      const size_t share = task / parts_ / regions_;
      work(Task{region, part_of(slices_, shares_ * parts_, share * parts_ + part),
                part > 0 && done > 0, region > 0 && done >= parts_ + part,
                context.scratch(worker)});
    };
    const size_t tasks = shares_ * regions_ * parts_;
    if (is_shared_) return parallel_for(*context.scheduler, tasks, run_task);
    for (size_t task = 0; task < tasks; ++task) run_task(task, 0);
  }

 private:
  /// The consecutive tasks that a worker did last.
  using Streak = IndexRange;

  static size_t fine_task_count(double cycles, int workers) noexcept {
    constexpr double kCyclesPerTask = 12'000;
    constexpr double kMostTasksPerWorker = 64;
    const size_t coarse = task_count(cycles, workers);
    if (coarse == 1) return 1;
    const double fine = std::min(cycles / kCyclesPerTask, kMostTasksPerWorker * workers);
    return std::max(coarse, static_cast<size_t>(fine));
  }

  size_t regions_ = 1;
  size_t slices_ = 1;
  size_t shares_ = 1;
  /// Tasks in one share of one region.
  size_t parts_ = 1;
  size_t streak_at_ = 0;
  bool is_shared_ = false;
};

}  // namespace ferrule::cpu

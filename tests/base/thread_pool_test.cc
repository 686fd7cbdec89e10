#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <thread>
#include <vector>

namespace ferrule {
namespace {

using namespace std::chrono_literals;

/// The counters are plain, so that a thread sanitizer also sees whether results are published.
bool runs_each_task_once(Scheduler& pool, size_t count) {
  std::vector<int> calls(count);
  parallel_for(pool, count, [&](size_t task, int /*worker*/) { ++calls[task]; });
  return std::ranges::all_of(calls, [](int called) { return called == 1; });
}

/// True only if every worker is inside a task at the same moment.
bool all_workers_meet(Scheduler& pool) {
  std::atomic<int> arrived = 0;
  std::atomic<bool> met = true;
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  parallel_for(pool, static_cast<size_t>(pool.workers()), [&](size_t /*task*/, int /*worker*/) {
    ++arrived;
    while (arrived < pool.workers() && met) {
      if (std::chrono::steady_clock::now() > deadline) met = false;
      std::this_thread::sleep_for(100us);
    }
  });
  return met;
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int workers : {1, 2, 3, 8}) {
    const auto pool = make_thread_pool(workers);
    EXPECT_EQ(pool->workers(), workers);
    for (size_t count = 0; count < 200; ++count) {
      ASSERT_TRUE(runs_each_task_once(*pool, count)) << workers << " workers, " << count;
    }
  }
}

TEST(ThreadPool, GivesOverlappingTasksDifferentWorkerNumbers) {
  const auto pool = make_thread_pool(4);
  std::vector<std::atomic<bool>> busy(4);
  std::atomic<int> clashes = 0;
  parallel_for(*pool, 200, [&](size_t /*task*/, int worker) {
    std::atomic<bool>& mine = busy.at(static_cast<size_t>(worker));
    if (mine.exchange(true)) ++clashes;
    std::this_thread::sleep_for(50us);
    mine = false;
  });
  EXPECT_EQ(clashes, 0);
}

TEST(ThreadPool, SleepsWhenIdleAndWakesForWork) {
  const auto pool = make_thread_pool(3);
  ASSERT_TRUE(all_workers_meet(*pool));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(300ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC * 30 / 1000);
  EXPECT_TRUE(all_workers_meet(*pool));
}

TEST(ThreadPool, ServesSeveralCallersAtOnce) {
  const auto pool = make_thread_pool(3);
  std::atomic<int> failures = 0;
  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (size_t count = 0; count < 300; ++count) failures += !runs_each_task_once(*pool, count);
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(failures, 0);
}

TEST(ThreadPool, AllowsALoopInsideATask) {
  const auto pool = make_thread_pool(2);
  std::atomic<int> complete = 0;
  parallel_for(*pool, 6,
               [&](size_t /*task*/, int /*worker*/) { complete += runs_each_task_once(*pool, 9); });
  EXPECT_EQ(complete, 6);
}

}  // namespace
}  // namespace ferrule

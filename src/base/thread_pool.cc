#include "base/thread_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <new>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "base/aligned_buffer.h"
#include "platform/process.h"
#include "platform/processor.h"

namespace ferrule {
namespace {

using Clock = std::chrono::steady_clock;

/// Steps follow each other within microseconds, and waking a thread takes tens of microseconds, so
/// a worker stays awake between steps. After kSpinTime it yields its processor to other threads,
/// and after kAwakeTime it sleeps.
constexpr std::chrono::microseconds kSpinTime{20};
constexpr std::chrono::microseconds kAwakeTime{200};

/// Returns false when `done` is still false after kAwakeTime.
template <typename Condition>
bool wait_awake(const Condition& done) {
  if (done()) return true;
  const Clock::time_point start = Clock::now();
  for (;;) {
    for (int poll = 0; poll < 32; ++poll) {
      if (done()) return true;
      platform::pause_processor();
    }
    const Clock::duration waited = Clock::now() - start;
    if (waited > kAwakeTime) return false;
    if (waited > kSpinTime) std::this_thread::yield();
  }
}

/// One worker's share of a loop. Its owner takes tasks from the front, so that it works on the same
/// part of the image as in the step before; workers that have run out take from the back.
class alignas(kAlignment) TaskRange {
 public:
  void assign(uint64_t begin, uint64_t end) {
    packed_.store(end << 32 | begin, std::memory_order_release);
  }

  std::optional<size_t> take(bool from_front) {
    uint64_t packed = packed_.load(std::memory_order_relaxed);
    for (;;) {
      const uint64_t begin = packed & UINT32_MAX;
      const uint64_t end = packed >> 32;
      if (begin == end) return std::nullopt;
      const uint64_t rest = from_front ? packed + 1 : packed - (uint64_t{1} << 32);
      if (packed_.compare_exchange_weak(packed, rest, std::memory_order_acquire,
                                        std::memory_order_relaxed)) {
        return from_front ? begin : end - 1;
      }
    }
  }

 private:
  std::atomic<uint64_t> packed_{0};
};

/// The threads of a pool. A loop ends when its tasks are done, without waiting for every worker to
/// take part. A worker that is asleep or descheduled therefore delays nothing: the others take its
/// share.
class WorkerGroup final : public Scheduler {
 public:
  WorkerGroup(int workers, platform::Affinity affinity)
      : ranges_(static_cast<size_t>(workers)), affinity_(std::move(affinity)) {}

  ~WorkerGroup() override {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  int workers() const noexcept override { return static_cast<int>(ranges_.size()); }

  void parallel_for(size_t count, Task task, const void* context) noexcept override {
    // If another execution is using the pool, the processors are busy already, so run serially.
    if (workers() == 1 || count > UINT32_MAX || busy_.exchange(true, std::memory_order_acquire)) {
      for (size_t i = 0; i < count; ++i) task(context, i, 0);
      return;
    }
    if (!started_) start_threads();
    task_ = task;
    context_ = context;
    unfinished_.store(count, std::memory_order_relaxed);
    for (size_t i = 0; i < ranges_.size(); ++i) {
      ranges_[i].assign(count * i / ranges_.size(), count * (i + 1) / ranges_.size());
    }
    announce();
    drain(0);
    while (!wait_awake([this] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
    }
    busy_.store(false, std::memory_order_release);
  }

 private:
  void start_threads() noexcept {
    started_ = true;
    try {
      const platform::Affinity cores = affinity_.fastest(workers());
      for (int worker = 1; worker < workers(); ++worker) {
        // The first loop may come from a thread that is pinned to one processor.
        cores.apply_to(threads_.emplace_back([this, worker] { work(worker); }));
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The system has no more threads to give. Those that did start take the others' tasks.
    }
  }

  void announce() {
    ++loop_number_;
    if (sleepers_ > 0) {
      const std::lock_guard lock(mutex_);
      wake_.notify_all();
    }
  }

  void work(int worker) {
    uint64_t seen = 0;
    const auto has_news = [&] { return loop_number_ != seen; };
    for (;;) {
      if (!wait_awake(has_news)) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, has_news);
        --sleepers_;
      }
      seen = loop_number_;
      if (stopping_) return;
      drain(worker);
    }
  }

  /// Runs tasks until none are left. `task_` is read only after a task is taken: from then on the
  /// loop cannot end without this worker, so `task_` cannot change.
  void drain(int worker) {
    size_t finished = 0;
    for (size_t i = 0; i < ranges_.size(); ++i) {
      TaskRange& range = ranges_[(static_cast<size_t>(worker) + i) % ranges_.size()];
      while (const std::optional<size_t> task = range.take(i == 0)) {
        task_(context_, *task, worker);
        ++finished;
      }
    }
    if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
  }

  std::vector<TaskRange> ranges_;
  platform::Affinity affinity_;
  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable wake_;

  // One cache line carries all that a waiting worker needs to start.
  alignas(kAlignment) std::atomic<uint64_t> loop_number_{0};
  Task task_ = nullptr;
  const void* context_ = nullptr;
  std::atomic<bool> stopping_{false};

  alignas(kAlignment) std::atomic<size_t> unfinished_{0};

  alignas(kAlignment) std::atomic<bool> busy_{false};
  std::atomic<int> sleepers_{0};
  bool started_ = false;
};

/// Makes a WorkerGroup survive fork(). A forked child has none of its parent's threads, and their
/// locks may be in any state, so the child abandons the parent's group and starts its own.
class ThreadPool final : public Scheduler {
 public:
  explicit ThreadPool(int workers)
      : workers_(workers),
        current_(new Generation{WorkerGroup(workers, platform::Affinity::of_this_thread())}) {}

  ~ThreadPool() override {
    if (current_.load()->fork_count == platform::fork_count()) delete current_.load();
  }

  int workers() const noexcept override { return workers_; }

  void parallel_for(size_t count, Task task, const void* context) noexcept override {
    if (Generation* generation = living_generation()) {
      generation->group.parallel_for(count, task, context);
    } else {
      for (size_t i = 0; i < count; ++i) task(context, i, 0);
    }
  }

 private:
  struct Generation {
    WorkerGroup group;
    unsigned fork_count = platform::fork_count();
  };

  /// This process's group, made anew after a fork. Null when there is no memory for a new one.
  Generation* living_generation() noexcept {
    Generation* seen = current_.load(std::memory_order_acquire);
    if (seen->fork_count == platform::fork_count()) return seen;
    try {
      // A child is often confined to other processors than its parent.
      std::unique_ptr<Generation> fresh(
          new Generation{WorkerGroup(workers_, platform::Affinity::of_main_thread())});
      return current_.compare_exchange_strong(seen, fresh.get()) ? fresh.release() : seen;
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }

  int workers_;
  std::atomic<Generation*> current_;
};

}  // namespace

std::shared_ptr<Scheduler> make_thread_pool(int workers) {
  return std::make_shared<ThreadPool>(workers);
}

}  // namespace ferrule

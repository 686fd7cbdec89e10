#pragma once

namespace ferrule {

/// While one lives, long work on its thread calls check() before each step, and what that throws
/// ends the work. It lets a host language handle its signals during runs, benchmarks and
/// comparisons, without a handler of Ferrule's own. The innermost one counts.
class InterruptHandler {
 public:
  InterruptHandler() noexcept;
  InterruptHandler(const InterruptHandler&) = delete;
  InterruptHandler& operator=(const InterruptHandler&) = delete;
  virtual ~InterruptHandler();

  virtual void check() = 0;

 private:
  InterruptHandler* outer_;
};

/// Calls check() on this thread's scope, if it has one.
void check_interrupt();

}  // namespace ferrule

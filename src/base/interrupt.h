#pragma once

namespace ferrule {

/// While one lives, long work on its thread calls check() before each step, and what that throws
/// ends the work. It lets a host language handle its signals during runs, benchmarks and
/// comparisons, without a handler of Ferrule's own. The innermost one counts.
class InterruptScope {
 public:
  InterruptScope() noexcept;
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  virtual ~InterruptScope();

  virtual void check() = 0;

 private:
  InterruptScope* outer_;
};

/// Calls check() on this thread's scope, if it has one.
void check_interrupt();

}  // namespace ferrule

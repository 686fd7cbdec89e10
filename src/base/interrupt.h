#pragma once

namespace ferrule {

/// While a handler exists, long work on its thread calls check() before each step, and an exception
/// from check() ends the work. This lets a language such as Python handle its signals during runs,
/// benchmarks and comparisons, with no signal handler in Ferrule. Of nested handlers, only the
/// innermost is called.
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

/// Calls check() on this thread's innermost InterruptHandler, if it has one.
void check_interrupt();

}  // namespace ferrule

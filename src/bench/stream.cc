#include "bench/stream.h"

#include "bench/measure.h"
#include "runtime/execution_impl.h"

namespace ferrule {
namespace {

/// Adds up the time that a run spends on getting each of its stages ready.
class BindTimer final : public StepObserver {
 public:
  explicit BindTimer(ExecutionImpl& execution) : execution_(execution) { execution_.observe(this); }
  ~BindTimer() override { execution_.observe(nullptr); }

  void before_plan(const Plan& /*plan*/, const Shapes& /*shapes*/) override {
    milliseconds_ += watch_.milliseconds();
    watch_ = {};
  }
  std::span<double> before_step(size_t /*step*/) override { return {}; }
  void after_step(size_t /*step*/) override { watch_ = {}; }

  double milliseconds() const noexcept { return milliseconds_; }

 private:
  ExecutionImpl& execution_;
  Stopwatch watch_;
  double milliseconds_ = 0;
};

struct CallTime {
  double total_ms;
  double bind_ms;
};

CallTime time_call(Execution& execution) {
  const Stopwatch watch;
  const BindTimer binding(execution.impl());
  execution.run();
  return {watch.milliseconds(), binding.milliseconds()};
}

}  // namespace

StreamTiming time_stream(Execution& execution, std::span<const std::vector<Tensor>> calls) {
  StreamTiming timing{.calls = static_cast<int>(calls.size())};
  std::vector<double> binds;
  for (const std::vector<Tensor>& inputs : calls) {
    set_inputs(execution, inputs);
    const CallTime first = time_call(execution);
    timing.new_ms += first.total_ms / timing.calls;
    timing.repeat_ms += time_call(execution).total_ms / timing.calls;
    binds.push_back(first.bind_ms);
  }
  timing.bind_ms = quantile(binds, 0.5);
  timing.max_bind_ms = quantile(binds, 1);
  return timing;
}

}  // namespace ferrule

#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "ferrule/graph_builder.h"
#include "ferrule/scheduler.h"
#include "platform/float_mode.h"
#include "support/networks.h"

namespace ferrule::testing {
namespace {

Tensor run(const Program& program, const Tensor& input) {
  Execution execution(program);
  execution.set_input(0, input);
  execution.run();
  return execution.output(0);
}

TEST(Threads, OneProgramServesSeveralCallersAtOnce) {
  const Model model = small_network(DType::int8);
  const Program program = model.compile({.threads = 2});
  std::array<std::thread, 4> callers;
  for (uint32_t caller = 0; caller < callers.size(); ++caller) {
    callers[caller] = std::thread([&, caller] {
      const Tensor input = network_input(caller);
      const Tensor expected = reference_results(model, input).back();
      Execution execution(program);
      // Each stop is another plan, so the callers also share the program's cache of plans.
      for (int stop = 0; stop < program.operator_count(); ++stop) {
        execution.set_input(0, input);
        execution.run_to(stop);
        execution.run_from(stop);
        EXPECT_TRUE(same_bytes(execution.output(0), expected)) << caller << " at " << stop;
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
}

/// Runs the tasks on the caller, last to first, under changing worker numbers.
class BackwardsScheduler : public Scheduler {
 public:
  int workers() const noexcept override { return 5; }
  void parallel_for(size_t count, Task task, const void* context) noexcept override {
    while (count-- > 0) task(context, count, tasks++ % workers());
  }

  int tasks = 0;
};

TEST(Threads, ACustomSchedulerGetsTheWorkAndGivesTheSameBits) {
  for (const DType inside : {DType::float32, DType::int8}) {
    const Model model = small_network(inside);
    const auto scheduler = std::make_shared<BackwardsScheduler>();
    const Program program = model.compile({.threads = 1, .scheduler = scheduler});
    EXPECT_EQ(program.threads(), 5);
    EXPECT_TRUE(same_bytes(run(program, network_input()),
                           run(model.compile({.threads = 1}), network_input())));
    EXPECT_GT(scheduler->tasks, 1);
  }
}

/// Runs each task on a new thread in the default mode, and checks that the task leaves it so.
class ModeCheckingScheduler : public Scheduler {
 public:
  int workers() const noexcept override { return 2; }
  void parallel_for(size_t count, Task task, const void* context) noexcept override {
    for (size_t i = 0; i < count; ++i, ++tasks) {
      std::thread([&] {
        default_mode_.apply();
        task(context, i, 1);
        EXPECT_EQ(platform::FloatMode::of_this_thread(), default_mode_);
      }).join();
    }
  }

  int tasks = 0;

 private:
  platform::FloatMode default_mode_ = platform::FloatMode::of_this_thread();
};

TEST(Threads, ProductsFlushSubnormalsOnEveryWorkerAndLeaveItsModeAsItWas) {
  const auto filled = [](const Shape& shape, float value) {
    return Tensor::generate<float>(shape, [&](const Index&) { return value; });
  };
  const Tensor input = filled({1, 48, 48, 64}, 1e-40F);
  GraphBuilder g;
  g.output(g.conv2d(g.input("x", DType::float32, input.shape()), filled({64, 1, 1, 64}, 1)));
  const platform::FloatMode before = platform::FloatMode::of_this_thread();
  const auto scheduler = std::make_shared<ModeCheckingScheduler>();

  const Tensor flushed = run(g.build().compile({.scheduler = scheduler}), input);
  EXPECT_GT(scheduler->tasks, 1);
  EXPECT_TRUE(same_bytes(flushed, filled(input.shape(), 0)));
  EXPECT_EQ(platform::FloatMode::of_this_thread(), before);
  EXPECT_GT(run(g.build().compile({.backend = "reference"}), input).values<float>()[0], 0);
}

}  // namespace
}  // namespace ferrule::testing

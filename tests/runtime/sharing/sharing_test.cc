// Many threads on one program. `make test-tsan` runs these under ThreadSanitizer.
#include <gtest/gtest.h>
#include <malloc.h>

#include <functional>
#include <latch>
#include <thread>
#include <vector>

#include "compiler/program_impl.h"
#include "ferrule/error.h"
#include "support/networks.h"

/// Only a sanitizer, which replaces the allocator, defines it.
extern "C" [[gnu::weak, gnu::visibility("default")]] size_t
__sanitizer_get_current_allocated_bytes();

namespace ferrule::testing {
namespace {

constexpr uint32_t kCallers = 8;

/// Releases all the threads at once, so that they meet in whatever is set up on first use.
void on_eight_threads(const std::function<void(uint32_t caller)>& work) {
  std::latch start(kCallers);
  std::vector<std::jthread> threads(kCallers);
  for (uint32_t caller = 0; caller < kCallers; ++caller) {
    threads[caller] = std::jthread([&, caller] {
      start.arrive_and_wait();
      work(caller);
    });
  }
}

Model example_model() {
  return Model::load(FERRULE_SOURCE_DIR "/examples/fashion_mnist/resnet_float32.tflite");
}

Tensor run_once(const Program& program, const Tensor& input) {
  Execution execution(program);
  execution.set_input(0, input);
  execution.run();
  return execution.output(0);
}

TEST(Sharing, EightThreadsGetTheBitsOfTheReference) {
  const Model model = small_network(DType::int8);
  std::vector<Tensor> expected(kCallers);
  for (uint32_t caller = 0; caller < kCallers; ++caller) {
    expected[caller] = reference_results(model, network_input(caller)).back();
  }
  ASSERT_FALSE(same_bytes(expected[0], expected[1]));

  const Program program = model.compile({.threads = 3});
  on_eight_threads([&](uint32_t caller) {
    const Tensor input = network_input(caller);
    Execution execution(program);
    // Each stop is a plan that two callers ask the program for, and the first stop is a whole run.
    for (const int stop : {0, static_cast<int>(caller / 2) + 2}) {
      execution.set_input(0, input);
      execution.run_to(stop);
      execution.run_from(stop);
      EXPECT_TRUE(same_bytes(execution.output(0), expected[caller])) << caller << " at " << stop;
    }
  });
}

TEST(Sharing, EightThreadsResizeOneProgram) {
  const Model model = example_model();
  const Program program = model.compile({.threads = 2});
  const std::string name = program.inputs()[0].name;
  on_eight_threads([&](uint32_t caller) {
    const Shape shape = {1 + caller % 2, 28, 28, 1};
    const Tensor input = noise(shape, caller);
    const Program own = model.compile({.threads = 1, .shapes = {{name, shape}}});
    EXPECT_TRUE(
        same_bytes(run_once(program.resized({{name, shape}}), input), run_once(own, input)));
  });
}

TEST(Sharing, CancellingOneExecutionLeavesTheOthersRunning) {
  const Program program = example_model().compile({.threads = 2});
  const Tensor input = noise(program.inputs()[0].info.shape, 1);
  const Tensor expected = run_once(program, input);
  Execution endless(program);
  endless.set_input(0, input);
  const auto run_until_stopped = [&] {
    try {
      while (true) endless.run();
    } catch (const Error& error) {
      return error.code();
    }
  };
  on_eight_threads([&](uint32_t caller) {
    if (caller == 0) {
      EXPECT_EQ(run_until_stopped(), ErrorCode::cancelled);
      return;
    }
    EXPECT_TRUE(same_bytes(run_once(program, input), expected));
    if (caller == 1) endless.cancel();
  });
}

size_t heap_bytes() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    return __sanitizer_get_current_allocated_bytes();
  }
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

TEST(Sharing, AFurtherExecutionCostsItsArenaAndItsInputsAndOutputs) {
  const Program program = small_network(DType::float32).compile({.threads = 2});
  const Tensor input = network_input();
  const size_t ports = input.bytes().size() + run_once(program, input).bytes().size();
  // The arena's block also holds the kernels' scratch, which arena_bytes() leaves out.
  const Plan& plan = program.impl().main_plan();
  const size_t arena =
      plan.memory.arena_bytes + largest_scratch(plan).shared + 2 * largest_scratch(plan).worker;

  std::vector<Execution> executions;
  executions.reserve(kCallers);
  const size_t before = heap_bytes();
  for (uint32_t i = 0; i < kCallers; ++i) {
    Execution& execution = executions.emplace_back(program);
    execution.set_input(0, input);
    execution.run();
  }
  const size_t each = (heap_bytes() - before) / kCallers;

  // Tables of pointers, and the rounding of large blocks to pages.
  constexpr size_t kBookkeeping = 16 << 10;
  ASSERT_GT(program.weight_bytes(), 4 * kBookkeeping) << "a copy of the weights would go unseen";
  EXPECT_GE(each, arena);
  EXPECT_LE(each, arena + ports + kBookkeeping);
}

}  // namespace
}  // namespace ferrule::testing

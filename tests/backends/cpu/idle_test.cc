#include <gtest/gtest.h>

#include <chrono>
#include <ctime>
#include <thread>

#include "ferrule/execution.h"
#include "ferrule/graph_builder.h"

namespace ferrule {
namespace {

TEST(Workers, DoNotBurnTheProcessorBetweenRuns) {
  const Shape image{1, 56, 56, 64};
  GraphBuilder graph;
  graph.output(graph.conv2d(graph.input("x", DType::float32, image),
                            Tensor(DType::float32, {256, 1, 1, 64})));
  Execution execution(graph.build().compile({.threads = 4}));
  execution.set_input(0, Tensor(DType::float32, image));

  constexpr int kRuns = 5;
  double idle_seconds = 0;
  for (int run = 0; run < kRuns; ++run) {
    execution.run();
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    idle_seconds += static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
  }
  // A worker that spun through the pauses would use a whole second.
  EXPECT_LT(idle_seconds, 0.02);
}

}  // namespace
}  // namespace ferrule

#include <gtest/gtest.h>

#include "ferrule/graph_builder.h"
#include "graph/graph.h"
#include "support/networks.h"

#include "support/refusal.h"

namespace ferrule::testing {
namespace {

Model convolution(const Shape& shape) {
  GraphBuilder graph;
  const auto image = graph.input("image", DType::float32, shape);
  graph.output(graph.conv2d(image, noise({8, 1, 1, 4}, 1), noise({8}, 2), {}));
  return graph.build();
}

Model with_free_axes(const Model& model, uint32_t axes) {
  auto module = std::make_shared<Module>(model.module());
  Graph& graph = module->graphs[0];
  graph.tensor(graph.inputs[0]).free_axes = axes;
  return Model(module);
}

Tensor run(Execution& execution, const Tensor& input) {
  execution.set_input(0, input);
  execution.run();
  return execution.output(0);
}

TEST(Resizing, AnExecutionFollowsTheFreeAxesOfItsInput) {
  Execution execution(with_free_axes(convolution({1, 2, 2, 4}), 0b0110).compile());
  for (const Shape& shape : {Shape{1, 5, 3, 4}, Shape{1, 2, 2, 4}, Shape{1, 1, 9, 4}}) {
    Execution fixed(convolution(shape).compile());
    const Tensor actual = run(execution, noise(shape, 3));
    EXPECT_EQ(actual.shape(), (Shape{1, shape[1], shape[2], 8}));
    EXPECT_TRUE(same_bytes(actual, run(fixed, noise(shape, 3))));
  }
  EXPECT_REFUSED(execution.set_input(0, noise({2, 2, 2, 4}, 3)), "was given float32[2, 2, 2, 4]");
}

TEST(Resizing, FreeChannelsCanChangeTheGroupsOfPackedWeights) {
  for (const std::string& backend : devices().backends) {
    Execution execution(
        with_free_axes(convolution({1, 2, 2, 8}), 0b1000).compile({.backend = backend}));
    for (const Shape& shape : {Shape{1, 2, 2, 8}, Shape{1, 2, 2, 4}, Shape{1, 2, 2, 16}}) {
      Execution fixed(convolution(shape).compile({.backend = backend}));
      EXPECT_TRUE(same_bytes(run(execution, noise(shape, 3)), run(fixed, noise(shape, 3))))
          << backend;
    }
  }
}

TEST(Resizing, AResizedProgramLeavesTheOriginalAsItWas) {
  const Program program = convolution({1, 2, 2, 4}).compile();
  EXPECT_EQ(program.resized({{"image", {3, 4, 5, 4}}}).outputs()[0].info.shape,
            (Shape{3, 4, 5, 8}));
  EXPECT_EQ(program.outputs()[0].info.shape, (Shape{1, 2, 2, 8}));
  EXPECT_REFUSED(program.resized({{"image", {1, 2, 2, 5}}}), "operator 0");
  EXPECT_REFUSED(program.resized({{"image", {1, 2, 2, 8}}}), "other channels");
}

}  // namespace
}  // namespace ferrule::testing

#include "ferrule/graph_builder.h"

#include <gtest/gtest.h>

#include "ferrule/execution.h"
#include "graph/graph.h"
#include "support/errors.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using enum ErrorCode;

Tensor floats(const Shape& shape, std::initializer_list<float> values) {
  return Tensor::from_values(shape, values);
}

/// The value of `result` in a graph with one input.
std::vector<float> run(GraphBuilder& graph, const GraphBuilder::Value& result,
                       const Tensor& input) {
  graph.output(result);
  const Program program = graph.build().compile({.backend = "reference"});
  Execution execution(program);
  execution.set_input(0, input);
  execution.run();
  const Tensor output = execution.output(static_cast<int>(program.outputs().size()) - 1);
  return {output.values<float>().begin(), output.values<float>().end()};
}

TEST(GraphBuilder, BuildsAModelLikeAnyOther) {
  GraphBuilder graph;
  const auto image = graph.input("image", DType::float32, {1, 8, 8, 3});
  const auto features =
      graph.conv2d(image, Tensor(DType::float32, {4, 3, 3, 3}), Tensor(DType::float32, {4}),
                   {.stride = {2, 2}, .padding = Padding::same});
  EXPECT_EQ(features.shape(), (Shape{1, 4, 4, 4}));
  graph.output(graph.softmax(graph.mean(features, {1, 2})), "scores");

  const Model model = graph.build();
  EXPECT_THAT(model.operators(), ElementsAre("CONV_2D", "MEAN", "SOFTMAX"));
  EXPECT_EQ(model.inputs()[0].name, "image");
  EXPECT_EQ(model.outputs()[0].name, "scores");
  EXPECT_EQ(model.outputs()[0].info.shape, (Shape{1, 4}));
}

TEST(Dump, ShowsEachNodeWithItsOpAndOperands) {
  GraphBuilder graph;
  const auto x = graph.input("x", DType::float32, {2});
  graph.output(graph.concat({x, floats({1}, {5})}, 0));
  EXPECT_EQ(dump(graph.build().module().graphs[0]),
            "operator 0 (CONCATENATION): concat(axis=0, new_axis=false) of %0 float32[2], const %1 "
            "float32[1] -> %2 float32[3]\n");
}

TEST(GraphBuilder, EachMethodComputesWhatItIsCalled) {
  GraphBuilder g;
  const auto x = g.input("x", DType::float32, {1, 1, 2, 1});
  const auto of = [&](const auto& y) { return run(g, y, floats({1, 1, 2, 1}, {-2, 8})); };
  const Tensor three = floats({}, {3});
  const Tensor taps = floats({1, 1, 2, 1}, {1, 10});
  const auto row = g.reshape(x, {1, -1});
  EXPECT_THAT(of(g.conv2d(x, taps, floats({1}, {1}))), ElementsAre(79));
  EXPECT_THAT(of(g.depthwise_conv2d(x, taps, {}, {.padding = Padding::same})), ElementsAre(78, 8));
  EXPECT_THAT(of(g.fully_connected(row, floats({1, 2}, {1, 2}))), ElementsAre(14));
  EXPECT_THAT(of(g.matmul(floats({2, 1}, {1, 2}), row)), ElementsAre(-2, 8, -4, 16));
  EXPECT_THAT(of(g.average_pool2d(x, {1, 2})), ElementsAre(3));
  EXPECT_THAT(of(g.max_pool2d(x, {1, 2}, {.activation = Activation::relu6})), ElementsAre(6));
  EXPECT_THAT(of(g.resize_bilinear(x, {1, 3}, Sampling::align_corners)), ElementsAre(-2, 3, 8));
  EXPECT_THAT(of(g.resize_nearest(x, {1, 4}, Sampling::legacy)), ElementsAre(-2, -2, 8, 8));
  EXPECT_THAT(of(g.add(x, three)), ElementsAre(1, 11));
  EXPECT_THAT(of(g.sub(three, x, {.activation = Activation::relu})), ElementsAre(5, 0));
  EXPECT_THAT(of(g.mul(x, x)), ElementsAre(4, 64));
  EXPECT_THAT(of(g.prelu(x, three)), ElementsAre(-6, 8));
  EXPECT_THAT(of(g.relu(x)), ElementsAre(0, 8));
  EXPECT_THAT(of(g.relu6(x)), ElementsAre(0, 6));
  EXPECT_THAT(of(g.hard_swish(x)), ElementsAre(FloatNear(-1.0F / 3, 1e-6F), 8));
  EXPECT_THAT(of(g.sum(x, {2})), ElementsAre(6));
  EXPECT_THAT(of(g.slice(row, {0, 1}, {1, 1})), ElementsAre(8));
  EXPECT_THAT(of(g.pad(row, {0, 2}, {0, 1})), ElementsAre(0, 0, -2, 8, 0));
  EXPECT_THAT(of(g.transpose(g.concat({row, floats({1, 2}, {5, 6})}, 0), {1, 0})),
              ElementsAre(-2, 5, 8, 6));
}

TEST(GraphBuilder, QuantizesResultsAsAskedOrLikeTheFirstOperand) {
  GraphBuilder g;
  const Quantization halves = Quantization::per_tensor(0.5F, 3);
  const auto x = g.quantize(g.input("x", DType::float32, {2}), DType::int8, halves);
  const auto of = [&](const auto& y) { return run(g, g.dequantize(y), floats({2}, {0, 50})); };
  EXPECT_THAT(of(g.add(x, x)), ElementsAre(0, 62));
  EXPECT_THAT(of(g.add(x, x, {.quantization = Quantization::per_tensor(1, 0)})),
              ElementsAre(0, 100));
  EXPECT_THAT(of(g.logistic(x)), ElementsAre(0.5F, 255.0F / 256));
  EXPECT_THAT(of(g.tanh(x)), ElementsAre(0, 127.0F / 128));
  EXPECT_THAT(of(g.softmax(x)), ElementsAre(0, 255.0F / 256));
}

TEST(GraphBuilder, AWrongCallThrowsAndChangesNothing) {
  GraphBuilder graph;
  const auto x = graph.input("x", DType::float32, {2});
  EXPECT_THAT([&] { graph.add(x, Tensor(DType::float32, {3})); },
              fails_with(invalid_argument, "operator 0 (ADD)", "float32[2]", "float32[3]"));
  EXPECT_THAT([&] { graph.input("x", DType::int8, {}); }, fails_with(invalid_argument, "\"x\""));
  EXPECT_THAT([&] { graph.concat({}, 0); }, fails_with(invalid_argument, "nothing"));
  EXPECT_THAT([&] { graph.pad(x, {1}, {}); }, fails_with(invalid_argument, "lengths differ"));
  EXPECT_THAT([&] { graph.build(); }, fails_with(invalid_argument, "no outputs"));

  EXPECT_THAT(run(graph, graph.relu(x), floats({2}, {-1, 1})), ElementsAre(0, 1));
  EXPECT_THAT(graph.build().operators(), ElementsAre("RELU"));
  EXPECT_EQ(graph.build().outputs()[0].id, 1);
}

TEST(GraphBuilder, RefusesTheValuesOfAnotherBuilder) {
  const auto foreign = GraphBuilder().input("x", DType::float32, {2});
  GraphBuilder graph;
  graph.input("x", DType::float32, {2});
  EXPECT_THAT([&] { graph.relu(foreign); }, fails_with(invalid_argument, "another GraphBuilder"));
  EXPECT_THAT([&] { graph.output(foreign); }, fails_with(invalid_argument, "another GraphBuilder"));
}

TEST(GraphBuilder, RefusesAPoolThatWouldRunForHours) {
  GraphBuilder graph;
  const auto image = graph.input("x", DType::float32, {1, 2048, 2048, 4});
  EXPECT_NO_THROW(graph.max_pool2d(image, {13, 13}, {.padding = Padding::same}));
  EXPECT_NO_THROW(graph.average_pool2d(image, {2048, 2048}));
  EXPECT_THROW(graph.max_pool2d(image, {1000, 1000}, {.padding = Padding::same}), Error);
}

TEST(GraphBuilder, CopiesAConstantThatBorrowsItsBytes) {
  std::vector<float> addends = {1, 2};
  GraphBuilder graph;
  const auto sum =
      graph.add(graph.input("x", DType::float32, {2}),
                Tensor::borrow({DType::float32, {2}}, std::as_bytes(std::span(addends))));
  addends[0] = 100;
  EXPECT_THAT(run(graph, sum, floats({2}, {10, 20})), ElementsAre(11, 22));
}

}  // namespace
}  // namespace ferrule::testing

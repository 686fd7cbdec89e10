// Tests the cpu backend's fast paths and limits that random operands would seldom reach.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "compiler/program_impl.h"
#include "ferrule/execution.h"
#include "ferrule/graph_builder.h"
#include "graph/graph_writer.h"
#include "ops/linear/matmul.h"

namespace ferrule {
namespace {

using ::testing::_;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Tensor run(const Model& model, const CompileOptions& options, const Tensor& input) {
  Execution execution(model.compile(options));
  execution.set_input(0, input);
  execution.run();
  return execution.output(0);
}

Tensor noise(const Shape& shape) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  return Tensor::generate<float>(shape, [&](const Index&) { return random() % 2001 / 1000.0 - 1; });
}

std::vector<std::string> step_names(const Program& program) {
  std::vector<std::string> names;
  for (const Step& step : program.impl().main_plan().steps) names.push_back(step.name);
  return names;
}

void expect_near(const Tensor& actual, const Tensor& expected, const std::string& isa) {
  for (size_t i = 0; i < expected.element_count(); ++i) {
    const float wanted = expected.values<float>()[i];
    ASSERT_THAT(actual.values<float>()[i], ::testing::NanSensitiveFloatNear(wanted, 1e-3F))
        << isa << " at " << i;
  }
}

TEST(QuantizedAdd, EveryPairOfBytesHasTheReferencesBits) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto random_quantization = [&](int iteration) {
    // Scales in small whole ratios put many sums on or beside a tie.
    const auto steps =
        static_cast<float>(iteration % 2 == 0 ? random() % 6 + 1 : random() % 9999 + 100);
    return Quantization::per_tensor(steps * 0.0137F, static_cast<int32_t>(random() % 256) - 128);
  };
  for (int iteration = 0; iteration < 24; ++iteration) {
    const Tensor rows = Tensor::generate<int8_t>(
        {256, 256}, [](const Index& at) { return at[0] - 128; }, random_quantization(iteration));
    const Tensor columns = Tensor::generate<int8_t>(
        {256}, [](const Index& at) { return at[0] - 128; }, random_quantization(iteration));
    GraphBuilder graph;
    const auto x = graph.input("x", DType::int8, rows.shape(), rows.quantization());
    const ResultOptions result{.quantization = random_quantization(iteration)};
    graph.output(iteration % 4 < 2 ? graph.add(x, columns, result) : graph.sub(x, columns, result));
    const Tensor expected = run(graph.build(), {.backend = "reference"}, rows);
    for (const std::string& isa : devices().isas) {
      const Tensor actual = run(graph.build(), {.isa = isa, .fallback = false}, rows);
      EXPECT_TRUE(std::ranges::equal(actual.bytes(), expected.bytes()))
          << isa << ", iteration " << iteration;
    }
  }
}

TEST(Winograd, KeepsNanAndInfinityInTheirPlaces) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Tensor image = noise({1, 16, 16, 32});
  image.mutable_view<float>().at({0, 5, 6, 3}) = kInfinity;
  image.mutable_view<float>().at({0, 12, 0, 30}) = std::nanf("");
  GraphBuilder graph;
  graph.output(graph.conv2d(graph.input("x", DType::float32, image.shape()), noise({32, 3, 3, 32}),
                            noise({32}), {.padding = Padding::same}));
  const Tensor expected = run(graph.build(), {.backend = "reference"}, image);
  for (const std::string& isa : devices().isas) {
    ASSERT_THAT(step_names(graph.build().compile({.isa = isa})),
                ElementsAre(HasSubstr("winograd")));
    expect_near(run(graph.build(), {.isa = isa}, image), expected, isa);
  }
}

TEST(Winograd, AddsOnceAResidualThatItWritesOver) {
  const Tensor image = noise({1, 16, 16, 32});
  // The transform writes the first channels of a tile, and leaves the rest to the direct
  // convolution.
  Tensor filter = noise({32, 3, 3, 32});
  filter.mutable_view<float>().at({20, 1, 1, 0}) = std::numeric_limits<float>::infinity();
  GraphBuilder graph;
  const auto x = graph.input("x", DType::float32, image.shape());
  const auto residual = graph.logistic(x);
  const auto sums = graph.conv2d(x, filter, noise({32}), {.padding = Padding::same});
  graph.output(graph.transpose(graph.add(sums, residual), {0, 2, 1, 3}));
  const Tensor expected = run(graph.build(), {.backend = "reference"}, image);
  for (const std::string& isa : devices().isas) {
    const Program program = graph.build().compile({.isa = isa});
    ASSERT_THAT(step_names(program), ElementsAre(_, HasSubstr("winograd"), _));
    ASSERT_LT(program.arena_bytes(), 2 * image.bytes().size());
    expect_near(run(graph.build(), {.isa = isa}, image), expected, isa);
  }
}

TEST(Winograd, ConvolvesLongRowsOfAnyTapsAndDilation) {
  for (const auto& [taps, dilation, width] :
       {std::array{3, 1, 41}, {4, 2, 70}, {5, 1, 403}, {7, 3, 101}, {11, 5, 450}}) {
    Tensor image = noise({2, 1, width, 35});
    image.mutable_view<float>().at({1, 0, 20, 3}) = std::numeric_limits<float>::infinity();
    GraphBuilder graph;
    const auto x = graph.input("x", DType::float32, image.shape());
    const auto sums = graph.conv2d(x, noise({35, 1, taps, 35}), noise({35}),
                                   {.dilation = {1, dilation}, .padding = Padding::same});
    graph.output(graph.mul(graph.add(sums, graph.logistic(x)), noise({35})));
    const Tensor expected = run(graph.build(), {.backend = "reference"}, image);
    for (const std::string& isa : devices().isas) {
      ASSERT_THAT(step_names(graph.build().compile({.isa = isa})),
                  ElementsAre(_, HasSubstr("F(4,4)")));
      const Tensor alone = run(graph.build(), {.threads = 1, .isa = isa}, image);
      expect_near(alone, expected, isa);
      const Tensor shared = run(graph.build(), {.threads = 2, .isa = isa}, image);
      EXPECT_TRUE(std::ranges::equal(alone.bytes(), shared.bytes())) << isa << ", " << taps;
    }
  }
}

TEST(DynamicRange, NoSumSaturatesAtTheLargestWeights) {
  const Tensor rows =
      Tensor::generate<float>({7, 40}, [](const Index& at) { return at[0] % 2 * 2 - 1; });
  for (const int largest : {64, 65, 127}) {
    const Tensor weights = Tensor::generate<int8_t>(
        {19, 40}, [&](const Index& at) { return at[0] % 2 == 0 ? largest : -largest; },
        Quantization::per_tensor(0.5F, 0));
    GraphWriter writer;
    const TensorId x = writer.add_input("x", rows.info());
    const TensorId w = writer.add_constant(std::make_shared<const Tensor>(weights));
    writer.add_output(writer.add_operator("product", ops::FullyConnected{}, {x, w}, {{}})[0]);
    const Tensor expected = Tensor::generate<float>(
        {7, 19}, [&](const Index& at) { return (at[0] % 2 == at[1] % 2 ? -20 : 20) * largest; });
    for (const std::string& isa : devices().isas) {
      expect_near(run(Model(writer.finish()), {.isa = isa, .fallback = false}, rows), expected,
                  isa);
    }
  }
}

TEST(Resize, MakesNoTablesForAHugeResult) {
  GraphBuilder graph;
  graph.output(graph.resize_bilinear(graph.input("x", DType::float32, {1, 1, 2, 1}), {1, 1 << 28},
                                     Sampling::half_pixel));
  EXPECT_THAT(graph.build().compile().fallback_ops(), ElementsAre(0));
}

TEST(MatMul, ListsNoPanelsForAHugeResult) {
  GraphWriter writer;
  const TensorId left = writer.add_input("left", {DType::float32, {1, 1}});
  const TensorId right = writer.add_input("right", {DType::float32, {1, 1 << 28}});
  writer.add_output(writer.add_operator("product", ops::BatchMatMul{}, {left, right}, {{}})[0]);
  EXPECT_THAT(Model(writer.finish()).compile().fallback_ops(), ElementsAre(0));
}

TEST(Fusion, AnInvertedResidualBlockWithAGateTakesFourSteps) {
  GraphBuilder graph;
  const auto swish = [&](const GraphBuilder::Value& x) { return graph.mul(x, graph.logistic(x)); };
  const auto x = graph.input("x", DType::float32, {1, 14, 14, 16});
  const auto expanded = swish(graph.conv2d(x, noise({64, 1, 1, 16})));
  const auto filtered = swish(graph.depthwise_conv2d(
      graph.pad(expanded, {0, 1, 1, 0}, {0, 1, 1, 0}), noise({1, 3, 3, 64})));
  const auto squeezed = graph.mean(filtered, {1, 2}, {.keep_dims = true});
  const auto gate = graph.logistic(graph.conv2d(squeezed, noise({64, 1, 1, 64})));
  graph.output(
      graph.relu(graph.add(x, graph.conv2d(graph.mul(filtered, gate), noise({16, 1, 1, 64})))));
  EXPECT_THAT(step_names(graph.build().compile()),
              ElementsAre(HasSubstr("swish > depthwise3x3-f32 + swish"), "reduce",
                          HasSubstr("+ logistic"), HasSubstr("gated + residual")));
  EXPECT_EQ(step_names(graph.build().compile({.optimize = false})).size(), 14U);
}

}  // namespace
}  // namespace ferrule

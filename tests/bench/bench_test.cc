#include <gtest/gtest.h>

#include <array>
#include <limits>

#include "bench/measure.h"
#include "bench/profile.h"
#include "ferrule/ferrule.hpp"
#include "support/fake_gpu.h"
#include "support/refusal.h"

namespace ferrule {
namespace {

Model dense_layer() {
  GraphBuilder graph;
  const auto rows = graph.input("rows", DType::float32, {2, 8});
  graph.output(graph.fully_connected(rows, Tensor(DType::float32, {5, 8})));
  return graph.build();
}

TEST(Quantile, InterpolatesBetweenSortedSamples) {
  const std::array samples = {40.0, 10.0, 30.0, 20.0};
  EXPECT_EQ(quantile(samples, 0), 10);
  EXPECT_EQ(quantile(samples, 0.5), 25);
  EXPECT_DOUBLE_EQ(quantile(samples, 0.9), 37);
  EXPECT_EQ(quantile(samples, 1), 40);
  EXPECT_EQ(quantile(std::array{7.0}, 0.99), 7);
}

TEST(Bench, TakesThePartsOfAJoinedStepFromTheDevicesClock) {
  GraphBuilder graph;
  graph.output(graph.tanh(graph.relu(graph.input("x", DType::float32, {4}))));
  Execution execution(testing::compile_on_fake_gpu(graph.build(), {}));
  execution.set_input(0, Tensor(DType::float32, {4}));
  const std::vector<StepProfile> steps = profile_steps(execution, 3);
  ASSERT_EQ(steps.size(), 3);
  EXPECT_DOUBLE_EQ(steps[0].median_ms, 1e-6);
  EXPECT_DOUBLE_EQ(steps[1].median_ms, 2e-6);
  EXPECT_EQ(steps[1].ops, std::vector{1});
  EXPECT_TRUE(steps[2].ops.empty());
  EXPECT_EQ(steps[2].bytes, 32);
}

TEST(Bench, RunsTheReferenceOnlyToCompareBackendsOrWhenAsked) {
  const auto distance = [](BenchOptions options) {
    options.runs = 1;
    options.warmup = 0;
    return bench(dense_layer(), options).results[0].reference_error;
  };
  EXPECT_EQ(distance({.threads = {1, 2}}), std::nullopt);
  EXPECT_EQ(distance({.check = true}), 0);
  EXPECT_EQ(distance({.backends = {"cpu", "reference"}}), 0);
  EXPECT_EQ(distance({.backends = {"cpu", "reference"}, .check = false}), std::nullopt);
}

TEST(Bench, ProfilesAGraphBuiltInCode) {
  const BenchReport report =
      bench(dense_layer(), {.backends = {"reference"}, .warmup = 0, .runs = 5, .profile = true});
  ASSERT_EQ(report.results.size(), 1U);
  const BenchResult& result = report.results[0];
  EXPECT_EQ(result.runs, 5);
  EXPECT_EQ(result.load_ms, 0);
  EXPECT_TRUE(result.outputs_finite);
  ASSERT_EQ(result.steps.size(), 1U);
  EXPECT_EQ(result.steps[0].macs, 2 * 8 * 5);
  EXPECT_EQ(result.steps[0].bytes, sizeof(float) * (2 * 8 + 5 * 8 + 2 * 5));
}

TEST(Bench, TimesTheLoadOfAModelThatIsLoadedAlready) {
  const Model model = Model::load(FERRULE_SOURCE_DIR "/examples/fashion_mnist/resnet_int8.tflite");
  EXPECT_GT(bench(model, {.warmup = 0, .runs = 1}).results.at(0).load_ms, 0);
}

TEST(Bench, UsesTheGivenInputs) {
  const Tensor nans = Tensor::generate<float>(
      {2, 8}, [](const Index& /*at*/) { return std::numeric_limits<float>::quiet_NaN(); });
  const BenchReport report = bench(dense_layer(), {.inputs = {nans}, .warmup = 0, .runs = 1});
  EXPECT_FALSE(report.results.at(0).outputs_finite);
  EXPECT_REFUSED(bench(dense_layer(), {.inputs = {nans, nans}}), "takes 1 inputs");
  EXPECT_REFUSED(bench(dense_layer(), {.runs = 0}), "cannot time 0 runs");
}

}  // namespace
}  // namespace ferrule

#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <thread>

#include "backends/vulkan/kernels.h"
#include "backends/vulkan/test_gpu.h"
#include "compiler/program_impl.h"
#include "ferrule/graph_builder.h"
#include "support/networks.h"
#include "support/plans.h"

namespace ferrule::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using Values = std::map<TensorId, Tensor>;

const Step& only_step(const Program& program) {
  EXPECT_EQ(program.impl().main_plan().steps.size(), 1U);
  return program.impl().main_plan().steps.at(0);
}

const vulkan::Schedule& schedule_of(const Program& program) {
  return dynamic_cast<const vulkan::BatchKernel&>(*only_step(program).kernel).schedule();
}

void run_step(const Graph& graph, const Step& step, Values& values,
              std::span<double> seconds = {}) {
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
  for (const TensorId id : step.inputs) inputs.push_back(values.at(id).bytes().data());  // NOLINT
  for (const TensorId id : step.outputs) {
    values[id] = Tensor(graph.info(id));
    outputs.push_back(values[id].mutable_bytes().data());
  }
  ASSERT_TRUE(
      step.kernel->run({.inputs = inputs, .outputs = outputs, .part_seconds = seconds}).ok());
}

Tensor filled(const Shape& shape, float value) {
  return Tensor::generate<float>(shape, [=](const Index& /*at*/) { return value; });
}

std::vector<float> floats(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

Program network_in_halves() {
  return compile_on(shared_gpu(GpuKind::card), small_network(DType::float32),
                    {.precision = Precision::fp16});
}

using Runs = GpuTest;

TEST_F(Runs, RepeatedAndConcurrentRunsGiveTheSameBytes) {
  const Program program = network_in_halves();
  const Tensor first = run_once(program, network_input());
  const Tensor other = run_once(program, network_input(2));
  ASSERT_FALSE(same_bytes(first, other));
  const auto run_fifty = [&](uint32_t seed, const Tensor& expected) {
    for (int run = 0; run < 50; ++run) {
      EXPECT_TRUE(same_bytes(run_once(program, network_input(seed)), expected)) << "run " << run;
    }
  };
  const std::jthread beside([&] { run_fifty(2, other); });
  run_fifty(1, first);
}

TEST_F(Runs, PartsAloneGiveTheBitsOfTheJoinedStep) {
  const Program program = network_in_halves();
  const Graph& graph = *program.impl().main_plan().graph;
  Values values = {{graph.inputs[0], network_input()}};
  for (const Step& part : only_step(program).parts) run_step(graph, part, values);
  EXPECT_TRUE(same_bytes(values.at(graph.outputs[0]), run_once(program, network_input())));
}

TEST_F(Runs, TimestampsCoverEachPartAndChangeNoResult) {
  if (adapter_for(GpuKind::card).timestamp_bits == 0) GTEST_SKIP() << "the device has no clock";
  const Program program = network_in_halves();
  const Graph& graph = *program.impl().main_plan().graph;
  for (int run = 0; run < 2; ++run) {
    Values values = {{graph.inputs[0], network_input()}};
    std::vector<double> seconds(only_step(program).parts.size(), -1);
    run_step(graph, only_step(program), values, seconds);
    EXPECT_THAT(seconds, Each(::testing::AllOf(::testing::Ge(0), ::testing::Lt(60))));
    EXPECT_GT(seconds[0], 0);
    EXPECT_TRUE(same_bytes(values.at(graph.outputs[0]), run_once(program, network_input())));
  }
}

TEST_F(Runs, LayersFuseTheirNeighboursAndPlansShareTheirWeights) {
  const Program program = network_in_halves();
  const Plan& plan = program.impl().main_plan();
  const std::vector<Step>& parts = only_step(program).parts;
  // Pad, convolution and relu; depthwise and hard swish; convolution and add.
  EXPECT_THAT(source_operators(*plan.graph, parts[0]), ElementsAre(0, 1, 2));
  EXPECT_THAT(source_operators(*plan.graph, parts[2]), ElementsAre(4, 5));
  EXPECT_THAT(source_operators(*plan.graph, parts[3]), ElementsAre(6, 7));

  const auto first_weights = [](const Plan& of) {
    const auto& kernel = dynamic_cast<const vulkan::PartKernel&>(*of.steps[0].parts[0].kernel);
    return kernel.work()->dispatches[0].operands[2].constant;
  };

  ASSERT_NE(first_weights(plan), nullptr);
  EXPECT_EQ(first_weights(*plan_range(program, 0, 3)), first_weights(plan));
}

int submit_count = 0;
int setup_count = 0;
int copy_count = 0;

void count_calls(VolkDeviceTable& api) {
  driver_api = api;
  api.vkQueueSubmit = [](auto... all) { return ++submit_count, driver_api.vkQueueSubmit(all...); };
  api.vkAllocateMemory = [](auto... all) {
    return ++setup_count, driver_api.vkAllocateMemory(all...);
  };
  api.vkEndCommandBuffer = [](auto... all) {
    return ++setup_count, driver_api.vkEndCommandBuffer(all...);
  };
  api.vkCmdCopyBuffer = [](auto... all) { ++copy_count, driver_api.vkCmdCopyBuffer(all...); };
}

Model chain_of_sums(int length) {
  GraphBuilder g;
  const auto x = g.input("x", DType::float32, {64});
  auto sum = x;
  for (int i = 0; i < length; ++i) sum = g.add(sum, x);
  g.output(sum);
  return g.build();
}

TEST_F(Runs, EachIsOneSubmitAndOnlySeparateMemoryIsStaged) {
  for (const GpuKind gpu_kind : {GpuKind::phone, GpuKind::card}) {
    copy_count = 0;
    const Program program =
        compile_on(open_gpu(adapter_for(gpu_kind), count_calls), chain_of_sums(9));
    EXPECT_EQ(copy_count == 0, adapter_for(gpu_kind).gpu.unified_memory);
    submit_count = setup_count = 0;
    for (int run = 0; run < 3; ++run) {
      EXPECT_THAT(floats(run_once(program, filled({64}, 2))), Each(20));
    }
    EXPECT_EQ(submit_count, 3);
    EXPECT_EQ(setup_count, 0);
  }
}

TEST_F(Runs, MuchWorkIsSplitIntoBoundedSubmits) {
  // Two layers of 2^24 multiply-accumulates, where a submit may have 2^21.
  const Tensor weights = filled({256, 256}, 1.0F / 128);
  GraphBuilder g;
  g.output(g.fully_connected(g.fully_connected(g.input("x", DType::float32, {256, 256}), weights),
                             weights));
  vulkan::Adapter adapter = adapter_for(GpuKind::phone);
  adapter.tuning.submit_work = 1 << 21;
  const Program program = compile_on(open_gpu(adapter, count_calls), g.build());
  submit_count = 0;
  EXPECT_THAT(floats(run_once(program, filled({256, 256}, 3))), Each(12));
  EXPECT_EQ(submit_count, 16);
}

TEST_F(Runs, OptionalFeaturesChangeNoBit) {
  for (const GpuKind gpu_kind : {GpuKind::phone, GpuKind::card}) {
    for (const DType dtype : {DType::float32, DType::int8}) {
      const auto result = [&](bool plain) {
        const Precision precision = dtype == DType::float32 ? Precision::fp16 : Precision::fp32;
        return run_once(
            compile_on(shared_gpu(gpu_kind, plain), small_network(dtype), {.precision = precision}),
            network_input());
      };
      EXPECT_TRUE(same_bytes(result(false), result(true)));
    }
  }
}

TEST_F(Runs, ASoftmaxOverTwelveMillionValuesIsRight) {
  constexpr int64_t kLength = 12'000'000;
  GraphBuilder g;
  g.output(g.softmax(g.input("x", DType::float32, {kLength})));
  const Program program = compile_on(shared_gpu(GpuKind::phone), g.build(), {.fallback = false});
  // The last value has as much weight as all the others.
  const auto value = [](const Index& at) {
    return at[0] == kLength - 1 ? std::log(kLength - 1) : 0;
  };
  const std::vector<float> shares =
      floats(run_once(program, Tensor::generate<float>(Shape{kLength}, value)));
  EXPECT_NEAR(shares.back(), 0.5, 1e-4);
  EXPECT_NEAR(shares.front() * kLength, 0.5, 1e-4);
  EXPECT_EQ(std::ranges::count(shares, shares.front()), kLength - 1);
}

TEST_F(Runs, TheArenaHoldsOnlyWhatIsLive) {
  // The input, and two sums at a time, of 256 bytes each.
  const Program program = compile_on(shared_gpu(GpuKind::card), chain_of_sums(9));
  EXPECT_EQ(schedule_of(program).layout.sizes[0], 3 * 256U);
}

TEST_F(Runs, IndependentLaunchesHaveNoBarrierBetweenThem) {
  GraphBuilder g;
  const auto x = g.input("x", DType::float32, {64});
  const auto twice = g.add(x, x);
  const auto square = g.mul(x, x);
  g.output(g.add(twice, square));
  const Program program = compile_on(shared_gpu(GpuKind::phone), g.build());
  std::vector<bool> waits;
  std::ranges::transform(schedule_of(program).launches, std::back_inserter(waits),
                         &vulkan::Launch::waits);
  EXPECT_THAT(waits, ElementsAre(false, false, true));
}

using Halves = GpuTest;

Tensor in_halves(const GraphBuilder& g, const Tensor& input, std::vector<std::string> keep = {}) {
  return run_once(compile_on(shared_gpu(GpuKind::phone), g.build(),
                             {.precision = Precision::fp16, .keep_fp32 = std::move(keep)}),
                  input);
}

TEST_F(Halves, AreAddedUpInFloat32) {
  const Shape shape{1, 112, 112, 4};
  for (const bool pools : {false, true}) {
    GraphBuilder g;
    const auto x = g.relu(g.input("x", DType::float32, shape));
    g.output(pools ? g.average_pool2d(x, {112, 112}) : g.mean(x, {1, 2}));
    EXPECT_THAT(floats(in_halves(g, filled(shape, 10))), ElementsAre(10, 10, 10, 10));
  }
}

TEST_F(Halves, RoundToTheNearestAndOverflowToInfinity) {
  const std::vector<float> given = {2049, 2051, 2051.5F, 65519, 65520, -1e9F, 0x1.8p-24F, 1e-9F};
  const Tensor input =
      Tensor::generate<float>(Shape{8}, [&](const Index& at) { return given[at[0]]; });
  GraphBuilder g;
  g.output(g.mul(g.input("x", DType::float32, {8}), filled({8}, 1)));
  EXPECT_THAT(floats(in_halves(g, input)),
              ElementsAre(2048, 2052, 2052, 65504, INFINITY, -INFINITY, 0x1p-23F, 0));
}

TEST_F(Halves, ASquareOverflowsInAStepOfItsOwnUnlessItIsKept) {
  GraphBuilder g;
  const auto x = g.input("x", DType::float32, {4});
  g.output(g.mul(g.mul(x, x), filled({4}, 1.0F / 64)));
  EXPECT_THAT(floats(in_halves(g, filled({4}, 800))), Each(INFINITY));
  EXPECT_THAT(floats(in_halves(g, filled({4}, 800), {"0"})), Each(10000));
}

TEST_F(Halves, WeightsThatDoNotFitStayFloat32) {
  GraphBuilder g;
  g.output(g.fully_connected(g.input("x", DType::float32, {1, 4}), filled({4, 4}, 0x1p20F)));
  EXPECT_THAT(floats(in_halves(g, filled({1, 4}, 0x1p-20F))), Each(4));
}

}  // namespace
}  // namespace ferrule::testing

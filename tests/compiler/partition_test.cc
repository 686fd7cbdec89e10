#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ferrule/graph_builder.h"
#include "support/fake_gpu.h"
#include "support/networks.h"
#include "support/plans.h"
#include "support/refusal.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// 0 CONV_2D of 2.4 M MACs, 1 TANH, 2 RELU, 3 TANH, 4 CONV_2D as large, 5 RELU.
Model two_convolutions() {
  GraphBuilder g;
  const auto convolve = [&](const auto& x) {
    return g.conv2d(x, noise({16, 3, 3, 16}, 1), {}, {.padding = Padding::same});
  };
  const auto image = g.input("image", DType::float32, {1, 32, 32, 16});
  g.output(g.relu(convolve(g.tanh(g.relu(g.tanh(convolve(image)))))));
  return g.build();
}

/// Alternating RELU and TANH, on four values.
Model tiny_chain(int length) {
  GraphBuilder g;
  auto x = g.input("x", DType::float32, {4});
  for (int i = 0; i < length; ++i) x = i % 2 == 0 ? g.relu(x) : g.tanh(x);
  g.output(x);
  return g.build();
}

/// The first letter of each operator's backend; a dot for one that the plan does not run.
std::string places(const Plan& plan) {
  std::string letters(plan.graph->numbered_operators().size(), '.');
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    for (const int op : source_operators(*plan.graph, plan.steps[i])) {
      letters[static_cast<size_t>(op)] = plan.backends[i]->name().front();
    }
  }
  return letters;
}
std::string places(const Program& program) { return places(program.impl().main_plan()); }

TEST(Partition, ASmallIslandJoinsItsNeighboursOnTheCpu) {
  const Program program = compile_on_fake_gpu(two_convolutions(), {{"TANH"}});
  EXPECT_EQ(places(program), "vcccvv");
  EXPECT_THAT(program.fallback_ops(), ElementsAre(1, 2, 3));
  const std::vector<Fallback>& fallbacks = program.impl().main_plan().fallbacks;
  EXPECT_EQ(fallbacks[0].reason, "it is refused");
  EXPECT_THAT(fallbacks[1].reason, HasSubstr("too little work"));
  EXPECT_EQ(fallbacks[1].backend, "cpu");
}

TEST(Partition, ThePriceOfTransfersDecides) {
  const Model model = two_convolutions();
  EXPECT_EQ(places(compile_on_fake_gpu(model, {{"TANH"}, {1e-9, 0}})), "vcvcvv");
  EXPECT_EQ(places(compile_on_fake_gpu(model, {{"TANH"}, {1e-9, 1e-6}})), "cccccc");
}

TEST(Partition, AModelThatTheGpuTakesWholeStaysThere) {
  EXPECT_EQ(places(compile_on_fake_gpu(tiny_chain(3), {})), "vvv");
  EXPECT_EQ(places(compile_on_fake_gpu(tiny_chain(3), {{"TANH"}})), "ccc");
}

TEST(Partition, WhatTheCpuRefusesTooRunsOnTheReference) {
  GraphBuilder g;
  const auto rows = g.input("rows", DType::float32, {0, 4});
  g.output(g.softmax(rows));
  const Program program = compile_on_fake_gpu(g.build(), {{"SOFTMAX"}});
  EXPECT_EQ(places(program), "r");
}

TEST(Partition, AStopMovesNoOperator) {
  const Program program = compile_on_fake_gpu(two_convolutions(), {{"TANH"}});
  EXPECT_EQ(places(*plan_range(program, 2, 3)), "..c...");
  EXPECT_EQ(places(*plan_range(program, 5, 6)), ".....v");
}

TEST(Partition, WithoutFallbackEveryRefusalIsListed) {
  const auto compile = [](std::vector<Assignment> assign) {
    return compile_on_fake_gpu(two_convolutions(), {{"TANH"}},
                               {.fallback = false, .assign = std::move(assign)});
  };
  EXPECT_REFUSED(compile({}), "operator 1 (TANH): it is refused\n  operator 3 (TANH)");
  EXPECT_EQ(places(compile({{"TANH", "cpu"}})), "vcvcvv");
}

TEST(Partition, AssignmentsTakeTypesNumbersAndRanges) {
  const auto assigned = [](std::vector<Assignment> assign) {
    return places(tiny_chain(6).compile({.assign = std::move(assign)}));
  };
  EXPECT_EQ(assigned({{"TANH", "reference"}}), "crcrcr");
  EXPECT_EQ(assigned({{"4", "reference"}}), "ccccrc");
  EXPECT_EQ(assigned({{"1:3", "reference"}}), "crrccc");
  EXPECT_EQ(assigned({{":1,4:", "reference"}}), "rcccrr");
  EXPECT_EQ(assigned({{"0:6", "reference"}, {"RELU", "cpu"}}), "crcrcr");
  EXPECT_THAT(tiny_chain(2).compile({.assign = {{"0:2", "cpu"}}}).fallback_ops(), IsEmpty());
}

TEST(Partition, AnAssignmentMovesOnlyWhatItNames) {
  EXPECT_EQ(places(compile_on_fake_gpu(tiny_chain(3), {}, {.assign = {{"1", "cpu"}}})), "vcv");
  EXPECT_EQ(places(compile_on_fake_gpu(tiny_chain(3), {{"TANH"}}, {.assign = {{":", "vulkan"}}})),
            "vcv");
}

TEST(Partition, ASelectorThatMatchesNothingIsAnError) {
  const Model model = tiny_chain(3);
  const auto assign = [&](const char* operators, const char* backend = "reference") {
    return model.compile({.assign = {{operators, backend}}});
  };
  EXPECT_REFUSED(assign("CONV_2D"), "types: RELU, TANH");
  EXPECT_REFUSED(assign(""), "matches no operator");
  EXPECT_REFUSED(assign("-1"), "matches no operator");
  EXPECT_REFUSED(assign("3"), "it has 3");
  EXPECT_REFUSED(assign("1:4"), "it has 3");
  EXPECT_REFUSED(assign("2:2"), "holds no operator");
  EXPECT_REFUSED(assign("0", "npu"), "no backend called");
  EXPECT_REFUSED(assign("0", ""), "no backend called");
  EXPECT_REFUSED(model.compile({.keep_fp32 = {"MUL"}}), "matches no operator");
  EXPECT_REFUSED(model.compile({.precision = Precision::fp16}), "has no fp16");
}

TEST(Partition, ThreeBackendsTogetherGiveTheReferencesBits) {
  const Model model = small_network(DType::int8);
  const Program program =
      compile_on_fake_gpu(model, {{"HARD_SWISH"}}, {.assign = {{"MAX_POOL_2D", "reference"}}});
  for (const char* backend : {"v", "c", "r"}) EXPECT_THAT(places(program), HasSubstr(backend));
  Execution execution(program);
  execution.set_input(0, network_input());
  execution.run();
  EXPECT_TRUE(same_bytes(execution.output(0), reference_results(model, network_input()).back()));
}

TEST(Partition, ALostDeviceIsNoOperatorsFault) {
  Execution execution(compile_on_fake_gpu(tiny_chain(2), {.is_lost = true}));
  execution.set_input(0, noise({4}, 1));
  try {
    execution.run();
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::device);
    EXPECT_EQ(error.op(), std::nullopt);
  }
}

}  // namespace
}  // namespace ferrule::testing

#include <gtest/gtest.h>

#include "ferrule/graph_builder.h"
#include "graph/graph_writer.h"
#include "ops/movement/gather.h"
#include "support/errors.h"
#include "support/networks.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using enum ErrorCode;

class Staged : public ::testing::TestWithParam<std::string> {
 protected:
  Execution start(const ExecutionOptions& options = {}) const {
    Execution execution(program, options);
    execution.set_input("image", network_input());
    return execution;
  }

  /// Fetches every result. Each must be right or refused. Returns how many were there.
  int count_readable(const Execution& execution, const std::vector<Tensor>& right) const {
    int readable = 0;
    for (int op = 0; op < count; ++op) {
      try {
        EXPECT_TRUE(same_bytes(execution.fetch(op), right[op])) << "operator " << op;
        EXPECT_LT(op, execution.position());
        ++readable;
      } catch (const Error& error) {
        EXPECT_THAT(error.what(),
                    ::testing::HasSubstr(op < execution.position() ? "keep" : "not run"));
      }
    }
    return readable;
  }

  const Model model = small_network(DType::int8);
  const Program program = model.compile({.backend = GetParam(), .threads = 1});
  const int count = program.operator_count();
  const std::vector<Tensor> expected = reference_results(model, network_input());
};

TEST_P(Staged, StoppingAnywhereChangesNothing) {
  Execution execution = start();
  for (int stop = 0; stop <= count; ++stop) {
    SCOPED_TRACE(stop);
    execution.run_to(stop);
    EXPECT_EQ(execution.position(), stop);
    EXPECT_GE(count_readable(execution, expected), stop == 0 ? 0 : 1);
    execution.run_from(stop);
    EXPECT_TRUE(same_bytes(execution.output("scores"), expected.back()));
  }
}

TEST_P(Staged, TheLiveTensorsAreEnoughToResumeElsewhere) {
  for (int stop = 0; stop < count; ++stop) {
    Execution first = start();
    first.run_to(stop);
    Execution second(program);
    for (const TensorSpec& tensor : first.live_tensors(stop))
      second.feed(tensor, first.fetch(tensor));
    second.run_from(stop);
    EXPECT_TRUE(same_bytes(second.output(0), expected.back())) << "from " << stop;
  }
}

TEST_P(Staged, SteppingShowsEachResult) {
  Execution execution = start();
  for (int op = 0; op < count; ++op) {
    ASSERT_TRUE(execution.step());
    EXPECT_TRUE(same_bytes(execution.fetch(op), expected[op])) << "operator " << op;
  }
  EXPECT_FALSE(execution.step());
  EXPECT_EQ(execution.position(), count);
}

TEST_P(Staged, AnyTensorCanBeKept) {
  for (int op = 0; op < count; ++op) {
    Execution execution = start({.keep = {op}});
    execution.run();
    EXPECT_TRUE(same_bytes(execution.fetch(op), expected[op])) << "operator " << op;
    EXPECT_TRUE(same_bytes(execution.output(0), expected.back())) << "keeping " << op;
  }
  Execution execution = start({.keep_all = true});
  execution.run();
  EXPECT_EQ(count_readable(execution, expected), count);
}

TEST_P(Staged, StaleTensorsAreNeverReturned) {
  const std::vector<Tensor> others = reference_results(model, network_input(2));
  ASSERT_FALSE(same_bytes(others.back(), expected.back()));
  Execution execution = start({.keep = {4}});
  execution.run_to(7);
  execution.run_from(7);
  EXPECT_GE(count_readable(execution, expected), 2);

  execution.set_input(0, network_input(2));
  EXPECT_EQ(count_readable(execution, others), 0);
  execution.run();
  EXPECT_GE(count_readable(execution, others), 2);
  execution.run_to(3);
  EXPECT_GE(count_readable(execution, others), 1);
}

TEST_P(Staged, ResumingNeedsTheEarlierResults) {
  Execution execution = start();
  EXPECT_THAT([&] { execution.run_from(5); }, fails_with(invalid_input, "stop there first"));
  EXPECT_THAT([&] { execution.run_to(count + 1); }, fails_with(invalid_argument, "cannot run"));
  EXPECT_THAT([&] { execution.run_from(3, 2); }, fails_with(invalid_argument, "cannot run"));
  execution.run();
  EXPECT_TRUE(same_bytes(execution.output(0), expected.back()));
}

INSTANTIATE_TEST_SUITE_P(Backends, Staged, ::testing::ValuesIn(devices().backends),
                         [](const auto& backend) { return backend.param; });

Tensor scalar(float value) { return Tensor::from_values<float>({}, {value}); }

/// (a + b) * 2 - a
Program small_program() {
  GraphBuilder g;
  const auto a = g.input("a", DType::float32, {});
  const auto sum = g.add(a, g.input("b", DType::float32, {}));
  g.output(g.sub(g.mul(sum, scalar(2)), a));
  return g.build().compile();
}

TEST(Execution, AnEditReachesLaterOperatorsUntilTheNextRun) {
  Execution execution(small_program());
  execution.set_input("a", scalar(1));
  execution.set_input("b", scalar(2));
  execution.run_to(1);
  execution.feed("0", scalar(50));
  execution.run_to(2);
  execution.run_from(2);
  EXPECT_THAT(execution.output(0).values<float>(), ElementsAre(99));
  execution.run();
  EXPECT_THAT(execution.output(0).values<float>(), ElementsAre(5));
}

TEST(Execution, AnEditThatWouldBeLostIsRefused) {
  Execution execution(small_program());
  execution.set_input(0, scalar(1));
  execution.set_input(1, scalar(2));
  execution.feed(1, scalar(50));
  EXPECT_THAT([&] { execution.run(); }, fails_with(invalid_argument, "would overwrite it"));
}

TEST(Execution, NeedsEveryInputAndARun) {
  Execution execution(small_program());
  execution.set_input("a", scalar(1));
  EXPECT_THAT([&] { execution.run(); }, fails_with(invalid_input, "\"b\"", "has not been set"));
  execution.set_input("b", scalar(1));
  EXPECT_THAT([&] { execution.output(0); }, fails_with(invalid_argument, "has not run yet"));
}

TEST(Execution, RefusesWhatTheModelDoesNotHave) {
  Execution execution(small_network(DType::float32).compile());
  EXPECT_THAT([&] { execution.set_input(0, Tensor(DType::float32, {1, 3, 40, 40})); },
              fails_with(invalid_input, "[1, 40, 40, 3]", "[1, 3, 40, 40]", "NCHW"));
  EXPECT_THAT([&] { execution.set_input(0, Tensor(DType::float64, {1, 40, 40, 3})); },
              fails_with(invalid_input, "float32", "float64"));
  EXPECT_THAT([&] { execution.set_input(1, Tensor()); },
              fails_with(invalid_argument, "no input 1"));
  EXPECT_THAT([&] { execution.output("x"); }, fails_with(invalid_argument, "\"scores\""));
  EXPECT_THAT([&] { execution.fetch(99); }, fails_with(invalid_argument, "no operator 99"));
  EXPECT_THAT([&] { execution.fetch("0:1"); }, fails_with(invalid_argument, "no output 1"));
}

TEST(Execution, ABadIndexNamesItsOperatorAndLeavesNoOutput) {
  GraphWriter writer;
  const TensorId index = writer.add_input("index", {DType::int32});
  const TensorId table =
      writer.add_constant(std::make_shared<Tensor>(Tensor::from_values<float>({2}, {5, 6})));
  writer.add_output(writer.add_operator("GATHER", ops::Gather{}, {table, index}, {{}})[0]);
  Execution execution(Model(writer.finish()).compile());
  execution.set_input(0, Tensor::from_values<int32_t>({}, {2}));
  EXPECT_THAT([&] { execution.run(); }, fails_with(invalid_input, "operator 0 (GATHER)", "is 2"));
  EXPECT_THROW(execution.output(0), Error);
  execution.set_input(0, Tensor::from_values<int32_t>({}, {1}));
  execution.run();
  EXPECT_THAT(execution.output(0).values<float>(), ElementsAre(6));
}

}  // namespace
}  // namespace ferrule::testing

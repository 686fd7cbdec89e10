#include <gtest/gtest.h>

#include "compiler/program_impl.h"
#include "ferrule/graph_builder.h"
#include "graph/graph_writer.h"
#include "ops/movement/reshape.h"
#include "support/errors.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;

Tensor pair(float a, float b) { return Tensor::from_values<float>({2}, {a, b}); }

/// x * relu([1, -5] + [2, 2]), of which only the product is left for the run.
Model scaled_by_constants() {
  GraphBuilder g;
  const auto x = g.input("x", DType::float32, {2});
  g.output(g.mul(x, g.relu(g.add(pair(1, -5), pair(2, 2)))));
  return g.build();
}

size_t node_count(const Program& program) { return program.impl().main_plan().graph->nodes.size(); }

TEST(Folding, LeavesOnlyWhatDependsOnAnInput) {
  for (const bool optimize : {true, false}) {
    const Program program = scaled_by_constants().compile({.optimize = optimize});
    EXPECT_EQ(node_count(program), optimize ? 1U : 3U);
    EXPECT_EQ(program.operator_count(), 3);
    Execution execution(program, {.keep = {0}});
    execution.set_input(0, pair(10, 10));
    execution.run();
    EXPECT_THAT(execution.output(0).values<float>(), ElementsAre(30, 0));
    EXPECT_THAT(execution.fetch(0).values<float>(), ElementsAre(3, -3));
  }
}

TEST(Folding, AFoldedResultCanBeReplacedInOneExecution) {
  const Program program = scaled_by_constants().compile();
  Execution edited(program);
  edited.set_input(0, pair(10, 10));
  edited.run_to(1);
  edited.feed(0, pair(-1, 7));
  edited.run_from(1);
  EXPECT_THAT(edited.output(0).values<float>(), ElementsAre(0, 70));

  Execution plain(program);
  plain.set_input(0, pair(10, 10));
  plain.run();
  EXPECT_THAT(plain.output(0).values<float>(), ElementsAre(30, 0));
}

TEST(Folding, AnOutputMayBeAConstant) {
  GraphBuilder g;
  g.output(g.add(pair(1, 2), pair(10, 20)));
  Execution execution(g.build().compile());
  execution.run();
  EXPECT_THAT(execution.output(0).values<float>(), ElementsAre(11, 22));
}

TEST(Folding, AValueThatDecidesAShapeCannotBeReplaced) {
  GraphWriter writer;
  const TensorId x = writer.add_input("x", {DType::float32, {2, 3}});
  const TensorId y = writer.add_input("y", {DType::float32, {3, 2}});
  const TensorId dimensions =
      writer.add_operator("SHAPE", ops::ShapeOf{}, {y}, {{DType::int32}})[0];
  writer.add_output(writer.add_operator("RESHAPE", ops::Reshape{}, {x, dimensions}, {{}})[0]);
  for (const bool optimize : {true, false}) {
    Execution execution(Model(writer.finish()).compile({.optimize = optimize}));
    EXPECT_THAT([&] { execution.feed(0, Tensor::from_values<int32_t>({2}, {600, 1})); },
                fails_with(ErrorCode::unsupported, "a shape depends on it"));
  }
}

}  // namespace
}  // namespace ferrule::testing

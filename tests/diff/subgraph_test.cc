#include <gtest/gtest.h>

#include "diff/faulty_backend.h"
#include "ferrule/diff.h"
#include "ferrule/graph_builder.h"
#include "graph/validate.h"
#include "ops/control/subgraphs.h"

namespace ferrule::testing {
namespace {

/// A model whose only operator calls a graph of three.
Model calling_model() {
  GraphBuilder builder;
  const auto x = builder.input("x", DType::float32, {1, 4, 4, 8});
  builder.output(builder.tanh(builder.softmax(builder.tanh(x))));
  Graph subgraph = builder.build().module().graphs[0];
  subgraph.tensor(subgraph.operators[1].outputs[0]).name = "victim";

  const std::vector inputs = {TensorId{0}};
  const std::vector outputs = {TensorId{1}};
  const TensorInfo info = subgraph.info(subgraph.inputs[0]);
  Graph main{.tensors = {{"in", info}, {"out", info}},
             .nodes = {{ops::Call{1}, inputs, outputs}},
             .inputs = inputs,
             .outputs = outputs,
             .operators = {{"CALL", inputs, outputs}}};
  auto module = std::make_shared<Module>(Module{.graphs = {std::move(main), std::move(subgraph)}});
  refuse_unsupported(validate(*module));
  return Model(module);
}

TEST(Subgraphs, ACorrectCallIsTestedAndPasses) {
  const DiffReport report = diff(calling_model());
  EXPECT_TRUE(report.ok) << report.verdict;
  EXPECT_EQ(report.ops[0].status, DiffStatus::ok);
  EXPECT_FALSE(report.ops[0].subgraph);
}

TEST(Subgraphs, AFaultInsideIsReportedWithItsPlace) {
  const DiffReport report =
      diff(compile_faulty(calling_model(), {FaultKind::wrong_tail_lane, "victim"}));
  EXPECT_EQ(report.cause, DiffCause::op) << report.verdict;
  EXPECT_EQ(report.first_bad_op, 0);
  EXPECT_EQ(report.ops[0].subgraph, 1);
  EXPECT_EQ(report.ops[0].inner_op, 1);
}

}  // namespace
}  // namespace ferrule::testing

// What the passes leave of a graph. The operator suite checks the values.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numbers>

#include "compiler/program_impl.h"
#include "diff/backend/rewrite_check.h"
#include "graph/graph_writer.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/linear/matmul.h"
#include "ops/movement/transpose.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/conv3d.h"
#include "ops/spatial/pool_nd.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using enum ops::BinaryKind;

Tensor ramp(const Shape& shape) {
  return Tensor::generate<float>(shape, [&](const Index& at) { return shape.flatten(at) % 7 - 2; });
}

class Network {
 public:
  TensorId input(const Shape& shape) { return writer_.add_input("", {DType::float32, shape}); }
  TensorId constant(Tensor value) {
    return writer_.add_constant(std::make_shared<Tensor>(std::move(value)));
  }
  TensorId number(float value) { return constant(Tensor::from_values<float>({}, {value})); }
  TensorId axes(std::initializer_list<int32_t> values) {
    return constant(Tensor::from_values<int32_t>({std::ssize(values)}, values));
  }
  TensorId add(Op op, std::vector<TensorId> inputs) {
    return writer_.add_operator("op", std::move(op), std::move(inputs), {{}})[0];
  }
  TensorId binary(ops::BinaryKind kind, TensorId a, TensorId b) {
    return add(ops::Binary{kind}, {a, b});
  }
  TensorId transpose(TensorId x, std::initializer_list<int32_t> order) {
    return add(ops::Transpose{}, {x, axes(order)});
  }

  /// Six operators on four channels: a convolution between transposes, a batch norm and a ReLU.
  TensorId channels_first_layer(TensorId x) {
    x = add(ops::Conv{}, {transpose(x, {0, 2, 3, 1}), constant(ramp({4, 1, 1, 4}))});
    x = binary(mul, transpose(x, {0, 3, 1, 2}), constant(ramp({4, 1, 1})));
    return add(ops::Unary{ops::UnaryKind::relu}, {binary(sub, x, constant(ramp({4, 1, 1})))});
  }

  Model finish(TensorId output) {
    writer_.add_output(output, "y");
    return Model(writer_.finish());
  }

 private:
  GraphWriter writer_;
};

Model two_layers() {
  Network net;
  const TensorId x = net.input({1, 4, 3, 5});
  return net.finish(net.binary(add, net.channels_first_layer(net.channels_first_layer(x)), x));
}

std::vector<std::string> step_names(const Model& model, const CompileOptions& options = {}) {
  const Program program = model.compile(options);
  std::vector<std::string> names;
  for (const Step& step : program.impl().main_plan().steps) names.push_back(step.name);
  return names;
}

TEST(Rewrites, LeaveOneTransposeAtEachEndAndNoBatchNorm) {
  const Program program = two_layers().compile();
  const Plan& plan = program.impl().main_plan();
  std::vector<std::vector<int>> operators;
  operators.reserve(plan.steps.size());
  for (const Step& step : plan.steps) operators.push_back(source_operators(*plan.graph, step));
  EXPECT_THAT(operators, ElementsAre(ElementsAre(0), ElementsAre(1, 3, 4, 5),
                                     ElementsAre(7, 9, 10, 11, 12), ElementsAre(12)));
}

TEST(Rewrites, TheFirstConvolutionReadsThePlanesOfAnImage) {
  Network net;
  const TensorId image = net.transpose(net.input({1, 3, 8, 8}), {0, 2, 3, 1});
  const TensorId y = net.add(ops::Conv{}, {image, net.constant(ramp({8, 3, 3, 3}))});
  EXPECT_THAT(step_names(net.finish(y)), ElementsAre(HasSubstr("from planes")));
}

TEST(Rewrites, SeparateActivationsGiveTheSameStepsAsFusedOnes) {
  const auto separable_layers = [](Activation fused) {
    Network net;
    TensorId x = net.input({1, 40, 40, 8});
    const auto add_layer = [&](Op layer, const Shape& weights) {
      x = net.add(std::move(layer), {x, net.constant(ramp(weights))});
      if (fused == Activation::none) x = net.add(ops::Unary{ops::UnaryKind::relu6}, {x});
    };
    for (int i = 0; i < 3; ++i) {
      add_layer(ops::DepthwiseConv{.activation = fused}, {1, 3, 3, 8});
      add_layer(ops::Conv{.activation = fused}, {8, 1, 1, 8});
    }
    return step_names(net.finish(x));
  };
  EXPECT_EQ(separable_layers(Activation::none), separable_layers(Activation::relu6));
}

TEST(Rewrites, VolumesRunOnTheKernelsOfImages) {
  Network net;
  TensorId x =
      net.add(ops::Conv3d{}, {net.input({1, 6, 6, 6, 2}), net.constant(ramp({3, 3, 3, 2, 4}))});
  x = net.add(ops::PoolNd{.axes = {{2, 2}, {2, 2}, {2, 2}}}, {net.transpose(x, {0, 4, 1, 2, 3})});
  const Model model = net.finish(x);
  const std::vector<std::string> names = step_names(model, {.fallback = false});
  EXPECT_EQ(std::ranges::count(names, "transpose"), 1);
}

TEST(Rewrites, KeepEveryTensorInTheFilesLayoutAtEveryStop) {
  const Model model = two_layers();
  Execution plain(model.compile({.backend = "reference", .optimize = false}), {.keep_all = true});
  plain.set_input(0, ramp({1, 4, 3, 5}));
  plain.run();
  const Program program = model.compile();
  for (int op = 0; op < program.operator_count(); ++op) {
    Execution execution(program, {.keep = {op}});
    execution.set_input(0, ramp({1, 4, 3, 5}));
    const int stop = op * 5 % program.operator_count();
    execution.run_to(stop);
    execution.run_from(stop);
    // All the values are whole numbers, so no rounding occurs and the results must be equal.
    EXPECT_EQ(execution.fetch(op).shape(), plain.fetch(op).shape());
    EXPECT_TRUE(
        std::ranges::equal(execution.fetch(op).values<float>(), plain.fetch(op).values<float>()))
        << op;
    EXPECT_TRUE(
        std::ranges::equal(execution.output(0).values<float>(), plain.output(0).values<float>()))
        << op;
  }
}

TEST(Rewrites, MergeNoOperatorThatHasABackendOfItsOwn) {
  EXPECT_THAT(two_layers().compile({.assign = {{"3", "reference"}}}).fallback_ops(),
              ElementsAre(3));
}

TEST(Rewrites, AreCheckedByDiff) {
  const Program program = two_layers().compile();
  const Shape shape{1, 4, 3, 5};
  const Compiler::ExamplePlan shaped = program.impl().compiler()->plan_example(
      *program.impl().whole(), {}, [&](TensorId) { return InputView{&shape}; },
      /*keeps_plain=*/true);
  Graph broken = *shaped.plan->graph;
  const auto folded =
      std::ranges::find_if(broken.nodes, [](const Node& node) { return !node.fused_ops.empty(); });
  broken.tensor(folded->inputs[2]).constant = std::make_shared<Tensor>(ramp({4}));

  const std::vector inputs = {ramp({1, 4, 3, 5})};
  verify::Findings findings(broken);
  verify::check_rewrites(*program.impl().compiler(), *shaped.plain, *shaped.plan->graph, inputs, {},
                         findings);
  EXPECT_FALSE(findings.fault());
  verify::check_rewrites(*program.impl().compiler(), *shaped.plain, broken, inputs, {}, findings);
  ASSERT_TRUE(findings.fault());
  EXPECT_EQ(findings.fault()->cause, DiffCause::fusion);
  EXPECT_THAT(findings.fault()->ops, ElementsAre(1, 3, 4));
}

TEST(Rewrites, AnErrorIsPlacedInTheFilesLayout) {
  const Program program = two_layers().compile();
  const Plan& plan = program.impl().main_plan();
  const Step& last_layer = plan.steps[2];
  verify::LiveTensors values(*plan.graph);
  values.put(last_layer.outputs[0], Tensor(DType::float32, {1, 3, 5, 4}));
  Tensor wrong(DType::float32, {1, 3, 5, 4});
  wrong.mutable_view<float>().at({0, 2, 4, 1}) = 1;
  const verify::CheckResult outcome = verify::check_group({last_layer.nodes, last_layer.outputs},
                                                          values, {&wrong, 1}, verify::Tolerance{});
  EXPECT_EQ(outcome.worst->tensor, "y");
  EXPECT_EQ(outcome.worst->index, (Index{0, 1, 2, 4}));
}

TEST(Rewrites, FindGeluOnlyWithItsOwnConstants) {
  for (const float half : {0.5F, 0.499F}) {
    Network net;
    const TensorId x = net.input({8});
    const TensorId scaled =
        net.binary(ops::BinaryKind::div, x, net.number(std::numbers::sqrt2_v<float>));
    const TensorId gate =
        net.binary(add, net.add(ops::Unary{ops::UnaryKind::erf}, {scaled}), net.number(1));
    const Model model = net.finish(net.binary(mul, net.binary(mul, x, gate), net.number(half)));
    EXPECT_THAT(step_names(model),
                ElementsAre(half == 0.5F ? "map + gelu" : "map + div + erf + add + mul + mul"));
  }
}

TEST(Rewrites, ALayerNormAProjectionAndAnAttentionAreOneStepEach) {
  Network net;
  const auto mean = [&](TensorId x) {
    return net.add(ops::Reduce{ops::ReduceKind::mean, true}, {x, net.axes({-1})});
  };
  TensorId x = net.input({9, 2, 16});
  x = net.binary(sub, x, mean(x));
  x = net.binary(mul, x, net.add(ops::Unary{ops::UnaryKind::rsqrt}, {mean(net.binary(mul, x, x))}));
  const TensorId q = net.binary(add, net.add(ops::BatchMatMul{}, {x, net.constant(ramp({16, 16}))}),
                                net.constant(ramp({16})));
  const TensorId scores =
      net.add(ops::BatchMatMul{}, {net.transpose(q, {1, 0, 2}), net.transpose(x, {1, 2, 0})});
  const TensorId weights =
      net.add(ops::Softmax{}, {net.binary(ops::BinaryKind::div, scores, net.number(4))});
  const TensorId mixed = net.add(ops::BatchMatMul{}, {weights, net.transpose(x, {1, 0, 2})});
  EXPECT_THAT(step_names(net.finish(net.transpose(mixed, {1, 0, 2}))),
              ElementsAre("rows: mean + sub + mul + mean + rsqrt + mul", HasSubstr("conv1x1"),
                          "attention + div"));
}

}  // namespace
}  // namespace ferrule::testing

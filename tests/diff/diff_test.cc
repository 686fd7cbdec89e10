#include "ferrule/diff.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <limits>
#include <set>

#include "diff/faulty_backend.h"
#include "ferrule/error.h"
#include "ferrule/execution.h"
#include "ferrule/graph_builder.h"
#include "graph/graph.h"
#include "tensor/generate.h"

namespace ferrule::testing {
namespace {

using ::testing::HasSubstr;

Tensor noise(const Shape& shape, uint64_t seed) {
  return generate({DType::float32, shape}, {Generator::Kind::normal, 0, 1}, seed);
}

Tensor single(float value) { return Tensor::from_values<float>({1, 1}, {value}); }

Plant plant_at(const Model& model, int op, FaultKind kind) {
  const Graph& graph = model.module().graphs.front();
  return {kind, graph.tensor(graph.operators[op].outputs[0]).name};
}

Model convolution() {
  GraphBuilder graph;
  const auto image = graph.input("image", DType::float32, {1, 8, 8, 3});
  graph.output(graph.conv2d(image, noise({5, 3, 3, 3}, 1), noise({5}, 2),
                            {.stride = {2, 2}, .padding = Padding::same}),
               "features");
  return graph.build();
}

Model float_resnet() {
  return Model::load(std::filesystem::path(FERRULE_SOURCE_DIR) /
                     "examples/fashion_mnist/resnet_float32.tflite");
}

std::vector<Tensor> run(const Program& program, const std::vector<Tensor>& inputs) {
  Execution execution(program);
  for (int i = 0; i < std::ssize(inputs); ++i) execution.set_input(i, inputs[i]);
  execution.run();
  std::vector<Tensor> outputs(program.outputs().size());
  for (int i = 0; i < std::ssize(outputs); ++i) outputs[i] = execution.output(i);
  return outputs;
}

std::vector<Tensor> run_on_reference(std::span<const std::byte> file,
                                     const std::vector<Tensor>& inputs) {
  return run(Model::load(file).compile({.backend = "reference"}), inputs);
}

Runner faulty_runner(const Plant& plant) {
  return [plant](std::span<const std::byte> file, const std::vector<Tensor>& inputs) {
    return run(compile_faulty(Model::load(file), plant), inputs);
  };
}

TEST(Diff, PassesAGraphBuiltInCode) {
  const DiffReport report = diff(convolution(), {.backend = "cpu", .trials = 20});
  EXPECT_TRUE(report.ok) << report.verdict;
  EXPECT_EQ(report.cause, std::nullopt);
  ASSERT_EQ(report.ops.size(), 1);
  EXPECT_EQ(report.ops[0].type, "CONV_2D");
  EXPECT_LT(report.ops[0].isolated_error.value(), 1e-5);
}

TEST(Diff, GivesTheWorstElementAndBothValues) {
  const Model model = convolution();
  const DiffReport report = diff(compile_faulty(model, plant_at(model, 0, FaultKind::nan)));
  const WorstElement& worst = report.ops[0].worst.value();
  EXPECT_EQ(worst.tensor, "features");
  EXPECT_EQ(worst.index, (Index{0, 1, 1, 1}));  // Element 80 / 3 of [1, 4, 4, 5].
  EXPECT_TRUE(std::isnan(worst.actual));
  EXPECT_TRUE(std::isfinite(worst.expected));
  EXPECT_EQ(report.ops[0].isolated_error, std::numeric_limits<double>::infinity());
}

TEST(Diff, SaysWhatRanOnTheFallbackOrWasFolded) {
  GraphBuilder graph;
  const auto offset = graph.relu(single(2));
  graph.output(graph.add(graph.input("x", DType::float32, {1, 1}), offset), "sum");
  const DiffReport report = diff(compile_faulty(graph.build(), {FaultKind::refusal, "sum"}));
  EXPECT_TRUE(report.ok);
  EXPECT_EQ(report.ops[0].status, DiffStatus::untested);
  EXPECT_EQ(report.ops[1].status, DiffStatus::untested);
  EXPECT_THAT(report.verdict, HasSubstr("no operator of the faulty backend"));
  EXPECT_THAT(report.verdict, HasSubstr("on the fallback: 1 operator (1)"));
  EXPECT_THAT(report.verdict, HasSubstr("folded or unused: 1 operator (0)"));
}

TEST(Diff, ANearTieThatRoundingTipsIsNoFault) {
  GraphBuilder graph;
  const auto half = graph.fully_connected(graph.input("x", DType::float32, {1, 1}), single(1));
  graph.output(graph.dequantize(graph.quantize(half, DType::int8, Quantization::per_tensor(1, 0))));
  const Model model = graph.build();
  const DiffReport report = diff(compile_faulty(model, plant_at(model, 0, FaultKind::last_bit)),
                                 {.inputs = {single(0.5F)}});
  EXPECT_TRUE(report.ok) << report.verdict;
  EXPECT_EQ(report.ops[2].cumulative_error, 1);
  EXPECT_THAT(report.verdict, HasSubstr("near tie at operator 1"));
}

TEST(Diff, AmplifiedRoundingIsDrift) {
  GraphBuilder graph;
  const auto half = graph.fully_connected(graph.input("x", DType::float32, {1, 1}), single(1));
  const auto residue = graph.sub(half, single(0.5F));
  graph.output(
      graph.fully_connected(residue, single(0x1p25F), Tensor::from_values<float>({1}, {3})));
  graph.output(half);  // Or the subtraction would be folded into the first layer's bias.
  const Model model = graph.build();
  const DiffReport report = diff(compile_faulty(model, plant_at(model, 0, FaultKind::last_bit)),
                                 {.inputs = {single(0.5F)}});
  EXPECT_EQ(report.cause, DiffCause::drift) << report.verdict;
  EXPECT_EQ(report.first_bad_op, std::nullopt);
  EXPECT_EQ(report.ops[2].isolated_error, 0);
  EXPECT_EQ(report.ops[2].cumulative_error, 1);
}

TEST(Diff, ADeclaredTileErrorWidensTheBoundByThatMuch) {
  const Model model = convolution();
  Plant plant = plant_at(model, 0, FaultKind::reduced_precision);
  // Cutting to bfloat16 loses up to 2^-7 of a result, which is 2^17 units of roundoff.
  plant.tile_error = 0x1p18F;
  EXPECT_TRUE(diff(compile_faulty(model, plant)).ok);
  plant.tile_error = 0x1p10F;
  EXPECT_FALSE(diff(compile_faulty(model, plant)).ok);
}

TEST(Diff, AToleranceReplacesTheDerivedBounds) {
  const Model model = convolution();
  const Program coarse = compile_faulty(model, plant_at(model, 0, FaultKind::reduced_precision));
  EXPECT_TRUE(diff(coarse, {.rtol = 0x1p-7}).ok);
  EXPECT_FALSE(diff(coarse, {.rtol = 0x1p-10}).ok);
  const Program fine = compile_faulty(model, plant_at(model, 0, FaultKind::last_bit));
  EXPECT_TRUE(diff(fine).ok);
  EXPECT_FALSE(diff(fine, {.atol = 0}).ok);
  EXPECT_FALSE(diff(compile_faulty(model, plant_at(model, 0, FaultKind::nan)), {.atol = 1e30}).ok);
}

TEST(Diff, SaysWhichSampleShowsAFault) {
  GraphBuilder plain;
  plain.output(plain.relu(plain.input("x", DType::float32, {1, 1})));
  GraphBuilder capped;
  capped.output(capped.relu6(capped.input("x", DType::float32, {1, 1})));
  DiffOptions options{.candidate = capped.build(), .samples = {{single(1)}, {single(5)}}};
  EXPECT_TRUE(diff(plain.build(), options).ok);
  options.samples.insert(options.samples.begin() + 1, {single(9)});
  const DiffReport report = diff(plain.build(), options);
  EXPECT_EQ(report.failing_sample, 1) << report.verdict;
  EXPECT_EQ(report.ops[0].isolated_error, 3);
}

TEST(Diff, RefusesOptionsThatMakeNoSense) {
  const Model model = convolution();
  EXPECT_THROW(diff(model, {.trials = 0}), Error);
  EXPECT_THROW(diff(model, {.atol = -1}), Error);
  EXPECT_THROW(diff(model, {.inputs = {single(1)}}), Error);
  EXPECT_THROW(diff(model, {.runner = run_on_reference}), Error);
  EXPECT_THROW(diff(model, {.candidate = float_resnet()}), Error);
  EXPECT_THROW(diff(float_resnet(), {.runner = run_on_reference, .candidate = float_resnet()}),
               Error);
}

TEST(Diff, ASoundRunnerTakesTwoCallsATrialOnFreshInputs) {
  int calls = 0;
  std::set<float> first_pixels;
  const Runner runner = [&](std::span<const std::byte> file, const std::vector<Tensor>& inputs) {
    ++calls;
    first_pixels.insert(inputs[0].values<float>()[0]);
    return run_on_reference(file, inputs);
  };
  const DiffReport report = diff(float_resnet(), {.runner = runner, .trials = 3});
  EXPECT_TRUE(report.ok) << report.verdict;
  EXPECT_EQ(calls, 6);
  EXPECT_EQ(first_pixels.size(), 3);
  for (const OperatorDiff& op : report.ops) EXPECT_EQ(op.status, DiffStatus::ok);
}

TEST(Diff, NamesTheOneBadOperatorOfARunner) {
  const Model model = float_resnet();
  for (const FaultKind kind : {FaultKind::dropped_bias, FaultKind::nan}) {
    const DiffReport report = diff(model, {.runner = faulty_runner(plant_at(model, 6, kind))});
    EXPECT_EQ(report.cause, DiffCause::op);
    EXPECT_EQ(report.first_bad_op, 6);
    EXPECT_EQ(std::ranges::count(report.ops, DiffStatus::fail, &OperatorDiff::status), 1);
  }
}

TEST(Diff, FindsTheBadFusionOfARunner) {
  const Model model = float_resnet();
  Plant plant = plant_at(model, 6, FaultKind::bad_fusion);
  plant.fused = true;
  const DiffReport report = diff(model, {.runner = faulty_runner(plant)});
  EXPECT_EQ(report.cause, DiffCause::fusion) << report.verdict;
  EXPECT_EQ(report.first_bad_op, 6);
  EXPECT_THAT(report.verdict, HasSubstr("operators 6 to 7"));
}

TEST(Diff, ARunnerMayReportItsOwnFailure) {
  const Runner runner = [](auto /*file*/, const auto& /*inputs*/) -> std::vector<Tensor> {
    throw Error(ErrorCode::io, "the device is unplugged");
  };
  const DiffReport report = diff(float_resnet(), {.runner = runner});
  EXPECT_FALSE(report.ok);
  EXPECT_EQ(report.runner_error, "on the whole model, the device is unplugged");
}

}  // namespace
}  // namespace ferrule::testing

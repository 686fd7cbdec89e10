// A bound must hold whatever the inputs do within their errors, and must not be far above that.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "base/aligned_buffer.h"
#include "ops/core/op.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/elementwise/unary.h"
#include "ops/linear/embedding.h"
#include "ops/linear/matmul.h"
#include "ops/movement/by_element.h"
#include "ops/quantization/convert.h"
#include "ops/quantization/fake_quant.h"
#include "ops/reduction/normalize.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/segment.h"
#include "ops/reduction/softmax.h"
#include "ops/reduction/sums.h"
#include "ops/sequence/dft.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/conv3d.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/pool_nd.h"
#include "ops/spatial/resize_axis.h"
#include "ops/spatial/resize_image.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule {
namespace {

/// An operator whose inputs are random floats of these shapes, then these int32 parameters.
struct Example {
  std::string name;
  Op op;
  std::vector<Shape> float_inputs;
  std::vector<std::vector<int32_t>> parameters;
  /// The inputs lie between this and 4.
  float lowest = -4;
};

struct Result {
  std::vector<float> values;
  std::vector<float> bounds;
};

/// `errors` has an array for each of the first inputs.
Result run(const Op& op, const std::vector<Tensor>& inputs,
           const std::vector<std::vector<float>>& errors = {},
           Confidence confidence = Confidence::worst_case) {
  std::vector<const TensorInfo*> infos;
  std::vector<const Tensor*> values;
  std::vector<const std::byte*> data;
  std::vector<const float*> input_errors(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    infos.push_back(&inputs[i].info());
    values.push_back(&inputs[i]);
    data.push_back(inputs[i].bytes().data());
    if (i < errors.size()) input_errors[i] = errors[i].data();
  }
  TensorInfo output;
  const TensorInfo* output_info = &output;
  const Operands operands{infos, {&output_info, 1}};
  InferContext inference{operands, values, {&output.shape, 1}};
  infer(op, inference);

  const auto count = static_cast<size_t>(output.shape.element_count());
  Result result{std::vector<float>(count), std::vector<float>(count, NAN)};
  auto* output_data = reinterpret_cast<std::byte*>(result.values.data());
  float* output_errors = result.bounds.data();
  AlignedBuffer scratch(scratch_bytes(op, operands));
  const EvalContext evaluation{operands, data, {&output_data, 1}, scratch.data()};
  EXPECT_TRUE(evaluate(op, evaluation).ok());
  bound(op, {evaluation, confidence, input_errors, {&output_errors, 1}});
  return result;
}

std::vector<Example> arithmetic_examples() {
  using namespace ops;
  // Enough values that some lie within their error of a jump.
  const Shape many{400};
  const Shape rows{5, 3};
  return {
      {"ceil", Unary{UnaryKind::ceil}, {many}},
      {"cos", Unary{UnaryKind::cos}, {many}},
      {"elu", Unary{UnaryKind::elu}, {many}},
      {"exp", Unary{UnaryKind::exp}, {many}},
      {"floor", Unary{UnaryKind::floor}, {many}},
      {"gelu", Unary{UnaryKind::gelu}, {many}},
      {"gelu_tanh", Unary{UnaryKind::gelu_tanh}, {many}},
      {"log", Unary{UnaryKind::log}, {many}, {}, 0.1F},
      {"neg", Unary{UnaryKind::neg}, {many}},
      {"relu_0_to_1", Unary{UnaryKind::relu_0_to_1}, {many}},
      {"relu_n1_to_1", Unary{UnaryKind::relu_n1_to_1}, {many}},
      {"round", Unary{UnaryKind::round}, {many}},
      {"rsqrt", Unary{UnaryKind::rsqrt}, {many}, {}, 0.1F},
      {"sign", Unary{UnaryKind::sign}, {{2000}}},
      {"sin", Unary{UnaryKind::sin}, {many}},
      {"square", Unary{UnaryKind::square}, {many}},
      {"acosh", Unary{UnaryKind::acosh}, {many}, {}, 1.1F},
      {"asinh", Unary{UnaryKind::asinh}, {many}},
      {"atan", Unary{UnaryKind::atan}, {many}},
      {"cosh", Unary{UnaryKind::cosh}, {many}},
      {"erf", Unary{UnaryKind::erf}, {many}},
      {"expm1", Unary{UnaryKind::expm1}, {many}},
      {"log1p", Unary{UnaryKind::log1p}, {many}, {}, -0.9F},
      {"sinh", Unary{UnaryKind::sinh}, {many}},
      {"tan", Unary{UnaryKind::tan}, {{40}}},
      {"truncated_mod", Binary{BinaryKind::truncated_mod}, {many, many}},
      {"cumprod", Running{RunningKind::product}, {rows}, {{0}}},
      {"log_cumsum_exp", Running{RunningKind::log_sum_exp}, {rows}, {{1}}},
      {"atan2", Binary{BinaryKind::atan2}, {many, many}},
      {"floor_mod", Binary{BinaryKind::floor_mod}, {many, many}},
      {"pow", Binary{BinaryKind::pow}, {many, many}, {}, 0.1F},
      {"squared_difference", Binary{BinaryKind::squared_difference}, {many, many}},
      {"reduce_min", Reduce{ReduceKind::min}, {rows}, {{1}}},
      {"reduce_prod", Reduce{ReduceKind::prod}, {rows}, {{0}}},
      {"add_n", AddN{}, {rows, rows, rows}},
      {"cumsum", CumulativeSum{.exclusive = true, .reverse = true}, {rows}, {{0}}},
      {"segment_sum", SegmentReduce{ReduceKind::sum, true}, {rows}, {{0, 0, 1, 1, 3}}},
      {"segment_prod", SegmentReduce{ReduceKind::prod}, {rows}, {{2, 0, -1, 2, 2}, {3}}},
      {"segment_max", SegmentReduce{ReduceKind::max}, {rows}, {{1, 0, -1, 1, 1}, {2}}},
  };
}

std::vector<Example> examples() {
  using namespace ops;
  const Window strided{.stride = {2, 2}, .padding = Padding::same};
  const Shape image{1, 3, 4, 2};
  std::vector<Example> all = {
      {"conv", Conv{strided, Activation::relu6}, {image, {4, 2, 2, 1}, {4}}},
      {"depthwise", DepthwiseConv{strided}, {image, {1, 2, 2, 4}, {4}}},
      {"transpose_conv", TransposeConv{strided}, {image, {2, 3, 3, 2}}, {{1, 6, 7, 2}}},
      {"conv3d", Conv3d{.padding = Padding::same}, {{1, 2, 2, 2, 2}, {2, 1, 2, 2, 3}, {3}}},
      {"transpose_conv3d",
       Conv3d{.stride = {2, 1, 1}, .transposed = true},
       {{1, 2, 2, 2, 3}, {2, 1, 2, 2, 3}},
       {{1, 4, 2, 3, 2}}},
      {"l2_normalize", L2Normalize{}, {{4, 5}}},
      {"response_normalize", ResponseNormalize{1, 2, 0.3F, 0.75F}, {{4, 5}}},
      {"fully_connected", FullyConnected{}, {{2, 19}, {3, 19}, {3}}},
      {"batch_matmul", BatchMatMul{.transpose_left = true}, {{2, 3, 4}, {3, 2}}},
      {"average_pool", Pool{PoolKind::average, {2, 3}, strided}, {image}},
      {"max_pool", Pool{PoolKind::max, {2, 3}, strided}, {image}},
      {"l2_pool", Pool{PoolKind::l2, {2, 3}, strided}, {image}},
      {"bilinear", ResizeImage{ResizeKind::bilinear, Sampling::half_pixel}, {image}, {{7, 5}}},
      {"nearest", ResizeImage{ResizeKind::nearest}, {image}, {{7, 5}}},
      {"cubic", ResizeAxis{2, {Interpolation::cubic}}, {image}, {{7}}},
      {"volume_average", PoolNd{PoolNdKind::average, {{2, 1, 2, {1, 1}}, {2}}}, {image}},
      {"volume_norm", PoolNd{PoolNdKind::norm, {{2}, {1}}}, {image}},
      {"dft", Dft{.axis = 1}, {image}},
      {"mean", Reduce{ReduceKind::mean}, {image}, {{1}}},
      {"sum", Reduce{ReduceKind::sum}, {image}, {{0, -2}}},
      {"reduce_max", Reduce{ReduceKind::max}, {image}, {{3}}},
      {"softmax", Softmax{0.5F}, {{5, 4}}},
      {"log_softmax", LogSoftmax{}, {{5, 4}}},
      {"cast", Convert{}, {image}},
      {"abs", Unary{UnaryKind::abs}, {image}},
      {"hard_swish", Unary{UnaryKind::hard_swish}, {image}},
      {"leaky_relu", Unary{UnaryKind::leaky_relu, -3}, {image}},
      {"logistic", Unary{UnaryKind::logistic}, {image}},
      {"relu", Unary{UnaryKind::relu}, {image}},
      {"relu6", Unary{UnaryKind::relu6}, {image}},
      {"sqrt", Unary{UnaryKind::sqrt}, {image}, {}, 0.1F},
      {"tanh", Unary{UnaryKind::tanh}, {image}},
      {"add", Binary{BinaryKind::add}, {image, {4, 1}}},
      {"div", Binary{BinaryKind::div}, {image, {4, 1}}, {}, 0.5F},
      {"maximum", Binary{BinaryKind::maximum}, {image, {4, 1}}},
      {"minimum", Binary{BinaryKind::minimum}, {image, {4, 1}}},
      {"mul", Binary{BinaryKind::mul}, {{4, 1}, image}},
      {"prelu", Binary{BinaryKind::prelu}, {image, {2}}},
      {"sub", Binary{BinaryKind::sub}, {{}, image}},
  };
  std::ranges::copy(arithmetic_examples(), std::back_inserter(all));
  return all;
}

class ErrorBound : public ::testing::TestWithParam<size_t> {
 protected:
  void SetUp() override {
    for (const Shape& shape : example_.float_inputs) {
      inputs_.push_back(Tensor::generate<float>(
          shape, [&](const Index&) { return on_grid(example_.lowest, 4); }));
      errors_.emplace_back(inputs_.back().element_count());
      std::ranges::generate(errors_.back(), [&] { return on_grid(0, 0.05F); });
    }
    for (const std::vector<int32_t>& values : example_.parameters) {
      inputs_.push_back(Tensor::from_values<int32_t>({std::ssize(values)}, values));
    }
  }

  /// A multiple of 2^-12, so that a value plus its error is exact.
  float on_grid(float low, float high) {
    return std::round(std::uniform_real_distribution(low, high)(random_) * 4096) / 4096;
  }

  /// Each input at one end of its error.
  std::vector<Tensor> disturbed() {
    std::vector<Tensor> inputs = inputs_;
    for (size_t i = 0; i < errors_.size(); ++i) {
      const auto values = inputs[i].mutable_values<float>();
      for (size_t at = 0; at < values.size(); ++at) {
        values[at] += random_() % 2 == 0 ? errors_[i][at] : -errors_[i][at];
      }
    }
    return inputs;
  }

  Example example_ = examples()[GetParam()];
  std::mt19937 random_{7};  // NOLINT(bugprone-random-generator-seed)
  std::vector<Tensor> inputs_;
  std::vector<std::vector<float>> errors_;
};

TEST_P(ErrorBound, CoversInputErrorsAndIsNearlyReached) {
  const Result exact = run(example_.op, inputs_, errors_);
  double closest = 0;
  for (int attempt = 0; attempt < 200; ++attempt) {
    const Result moved = run(example_.op, disturbed());
    for (size_t at = 0; at < exact.values.size(); ++at) {
      const double error = std::abs(double{moved.values[at]} - exact.values[at]);
      ASSERT_LE(error, exact.bounds[at]) << "element " << at;
      if (error > 0) closest = std::max(closest, error / exact.bounds[at]);
    }
  }
  EXPECT_GT(closest, 0.5);
}

TEST_P(ErrorBound, IsSmallForExactInputs) {
  const Result result = run(example_.op, inputs_);
  const float peak = std::abs(std::ranges::max(result.values, {}, [](float v) { return v * v; }));
  for (const float limit : result.bounds) EXPECT_LE(limit, 2e-5 * peak);
}

INSTANTIATE_TEST_SUITE_P(Operators, ErrorBound, ::testing::Range<size_t>(0, examples().size()),
                         [](const auto& test) { return examples()[test.param].name; });

TEST(ScatterBound, AddsTheErrorsOfAllThatIsMerged) {
  const std::vector inputs = {Tensor::from_values<float>({2}, {2, 5}),
                              Tensor::from_values<int32_t>({2}, {0, -2}),
                              Tensor::from_values<float>({2}, {3, -4})};
  const std::vector<std::vector<float>> errors = {{0.5F, 0.125F}, {0, 0}, {0.25F, 1}};
  const Result sum = run(ops::Scatter{0, ops::Merge::add}, inputs, errors);
  EXPECT_EQ(sum.values, (std::vector<float>{1, 5}));
  EXPECT_NEAR(sum.bounds[0], 0.5 + 0.25 + 1, 1e-4);
  EXPECT_EQ(sum.bounds[1], 0.125);
  const Result product = run(ops::Scatter{0, ops::Merge::mul}, inputs, errors);
  EXPECT_NEAR(product.bounds[0], 2.5 * 3.25 * 5 - 2 * 3 * 4, 1e-4);
}

TEST(SumBound, FollowsTheTermsAndTheirMagnitudes) {
  // 100 terms of magnitude 6 that cancel, and a bias of magnitude 40.
  const auto alternating = [](const Index& index) { return index[1] % 2 == 0 ? 2 : -2; };
  const std::vector inputs = {Tensor::generate<float>({1, 100}, alternating),
                              Tensor::generate<float>({1, 100}, [](const Index&) { return 3; }),
                              Tensor::from_values<float>({1}, {-40})};
  const auto limit = [&](Confidence confidence) {
    return run(ops::FullyConnected{}, inputs, {}, confidence).bounds[0] / kUnitRoundoff;
  };
  EXPECT_NEAR(limit(Confidence::worst_case), 102 * 640, 0.1);
  EXPECT_NEAR(limit(Confidence::typical), 40 * 640, 0.1);
}

/// The largest share of its bound by which a result moves, when each float of the inputs moves by
/// `error` either way.
double largest_share(const Op& op, const std::vector<Tensor>& inputs, float error) {
  std::vector<std::vector<float>> errors;
  errors.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    errors.emplace_back(input.element_count(), input.dtype() == DType::float32 ? error : 0);
  }
  const Result exact = run(op, inputs, errors);
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  double share = 0;
  for (int attempt = 0; attempt < 500; ++attempt) {
    std::vector<Tensor> moved = inputs;
    for (Tensor& input : moved) {
      if (input.dtype() != DType::float32) continue;
      for (float& value : input.mutable_values<float>())
        value += random() % 2 == 0 ? error : -error;
    }
    const Result result = run(op, moved);
    for (size_t at = 0; at < exact.values.size(); ++at) {
      share = std::max(share,
                       std::abs(double{result.values[at]} - exact.values[at]) / exact.bounds[at]);
    }
  }
  return share;
}

TEST(DynamicRangeBound, CoversAValueThatRoundsToTheNextStep) {
  // The second value lies on a tie, so the least error moves it by a whole step.
  const std::vector inputs = {
      Tensor::from_values<float>({1, 2}, {127, 10.5F}),
      Tensor::from_values<int8_t>({1, 2}, {0, 100}, Quantization::per_tensor(0.5F, 0))};
  const double share = largest_share(ops::FullyConnected{}, inputs, 0x1p-10F);
  EXPECT_GT(share, 0.9);
  EXPECT_LE(share, 1);
  EXPECT_LT(run(ops::FullyConnected{}, inputs).bounds[0], 1e-3);
}

TEST(EmbeddingBagsBound, CoversInputErrorsAndIsNearlyReached) {
  const std::vector inputs = {Tensor::from_values<int32_t>({3}, {0, 1, 1}),
                              Tensor::from_values<int32_t>({3, 2}, {0, 0, 0, 1, 1, 0}),
                              Tensor::from_values<int32_t>({2}, {2, 2}),
                              Tensor::from_values<float>({3}, {1, 2, 3}),
                              Tensor::from_values<float>({2, 2}, {2, -3, -1, 4})};
  for (const auto combiner : {ops::Combiner::sum, ops::Combiner::mean, ops::Combiner::norm}) {
    const double share = largest_share(ops::EmbeddingBags{combiner}, inputs, 0x1p-6F);
    EXPECT_GT(share, 0.5);
    EXPECT_LE(share, 1);
  }
}

TEST(SoftmaxBound, StaysFiniteUnderAMask) {
  const Result result =
      run(ops::Softmax{}, {Tensor::from_values<float>({3}, {-INFINITY, -1e30F, 2})});
  EXPECT_LT(result.bounds[0], 1e-36);
  EXPECT_LT(result.bounds[1], 1e-36);
  EXPECT_LT(result.bounds[2], 2e-6);
}

TEST(SelectBound, IsThatOfTheChosenInput) {
  const std::vector inputs = {Tensor::generate<bool>({2}, [](const Index& i) { return i[0] == 0; }),
                              Tensor::from_values<float>({2}, {1, 2}),
                              Tensor::from_values<float>({}, {3})};
  EXPECT_EQ(run(ops::Select{}, inputs, {{0, 0}, {0.25F, 8}, {0.5F}}).bounds,
            (std::vector{0.25F, 0.5F}));
}

TEST(FakeQuantBound, IsOneLevelOnlyNearATie) {
  const Result result = run(ops::FakeQuant{0, 3, 2},
                            {Tensor::from_values<float>({2}, {1.2F, 1.45F})}, {{0.1F, 0.1F}});
  EXPECT_LT(result.bounds[0], 1e-6);
  EXPECT_NEAR(result.bounds[1], 1, 2e-6);
}

TEST(QuotientBound, IsInfiniteWhenTheDivisorCouldBeZero) {
  const std::vector inputs = {Tensor::from_values<float>({}, {1}),
                              Tensor::from_values<float>({}, {0.5F})};
  EXPECT_EQ(run(ops::Binary{ops::BinaryKind::div}, inputs, {{0}, {0.5F}}).bounds[0], INFINITY);
}

}  // namespace
}  // namespace ferrule

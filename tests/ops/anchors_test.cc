// Results worked out by hand. The operator suite trusts the reference, so these tests check the
// reference itself.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "conformance/draft.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/linear/matmul.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/quantization/convert.h"
#include "ops/quantization/requantize.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/resize_image.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::testing {
namespace {

using namespace conformance;

using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Tensor floats(const Shape& shape, std::initializer_list<float> values) {
  return Tensor::from_values(shape, values);
}

Tensor ints(std::initializer_list<int32_t> values) {
  return Tensor::from_values({std::ssize(values)}, values);
}

/// 0, 1, 2, ... in row-major order.
Tensor counting(const Shape& shape) {
  Tensor tensor(DType::float32, shape);
  std::iota(tensor.mutable_values<float>().begin(), tensor.mutable_values<float>().end(), 0.0F);
  return tensor;
}

std::vector<Tensor> apply_all(const Op& op, const std::vector<Tensor>& inputs,
                              const std::vector<TensorInfo>& outputs) {
  Draft draft(Numbers::real, 0);
  std::vector<TensorId> ids;
  ids.reserve(inputs.size());
  for (const Tensor& input : inputs) ids.push_back(draft.constant(input));
  std::vector<Tensor> results;
  for (const TensorId id : draft.add("op", op, ids, outputs)) results.push_back(draft.value(id));
  return results;
}

/// The values of the one output, after checking its shape.
template <typename T = float>
std::vector<T> result(const Op& op, const std::vector<Tensor>& inputs, const Shape& shape,
                      const Quantization& quantization = {}) {
  const Tensor output = apply_all(op, inputs, {{dtype_of<T>(), {}, quantization}})[0];
  EXPECT_EQ(to_string(output.shape()), to_string(shape));
  return {output.values<T>().begin(), output.values<T>().end()};
}

auto refused(const std::string& text) { return ThrowsMessage<Error>(HasSubstr(text)); }

TEST(Anchors, SamePaddingPutsTheOddRowAndColumnLast) {
  const ops::Conv op{{.padding = Padding::same}};
  const Tensor image = floats({1, 2, 2, 1}, {1, 2, 3, 4});
  const Tensor filter = floats({1, 2, 2, 1}, {1, 10, 100, 1000});
  EXPECT_THAT(result(op, {image, filter, floats({1}, {0.5F})}, {1, 2, 2, 1}),
              ElementsAre(4321.5F, 402.5F, 43.5F, 4.5F));
}

TEST(Anchors, DepthwiseMultiplierKeepsAChannelsResultsTogether) {
  const std::vector inputs = {floats({1, 1, 1, 2}, {1, 10}), floats({1, 1, 1, 4}, {1, 2, 3, 4})};
  EXPECT_THAT(result(ops::DepthwiseConv{}, inputs, {1, 1, 1, 4}), ElementsAre(1, 2, 30, 40));
}

TEST(Anchors, TransposeConvAddsOverlappingTaps) {
  const std::vector inputs = {floats({1, 1, 2, 1}, {1, 10}), floats({1, 1, 3, 1}, {1, 2, 3}),
                              ints({1, 1, 5, 1})};
  EXPECT_THAT(result(ops::TransposeConv{{.stride = {1, 2}}}, inputs, {1, 1, 5, 1}),
              ElementsAre(1, 2, 13, 20, 30));
}

TEST(Anchors, MatrixProducts) {
  const std::vector inputs = {floats({1, 2}, {1, 10}), floats({2, 2}, {1, 2, 3, 4})};
  EXPECT_THAT(result(ops::FullyConnected{}, inputs, {1, 2}), ElementsAre(21, 43));
  EXPECT_THAT(result(ops::BatchMatMul{}, inputs, {1, 2}), ElementsAre(31, 42));
}

TEST(Anchors, RoundingTwiceDiffersFromRoundingOnce) {
  // 5 / 4 is first 2.5, which rounds to 3, and then 1.5, which rounds to 2.
  const Quantization unit = Quantization::per_tensor(1, 0);
  const std::vector inputs = {Tensor::from_values<int8_t>({1, 1}, {5}, unit),
                              Tensor::from_values<int8_t>({1, 1}, {1}, unit)};
  const auto rescaled = [&](ops::Rounding rounding) {
    return result<int8_t>(ops::FullyConnected{.rounding = rounding}, inputs, {1, 1},
                          Quantization::per_tensor(4, 0));
  };
  EXPECT_THAT(rescaled(ops::Rounding::twice), ElementsAre(2));
  EXPECT_THAT(rescaled(ops::Rounding::float64), ElementsAre(1));
}

TEST(Anchors, PoolsLeaveThePaddingOut) {
  const Tensor image = floats({1, 1, 3, 1}, {-2, -4, -9});
  ops::Pool op{ops::PoolKind::average, {1, 2}, {.padding = Padding::same}};
  EXPECT_THAT(result(op, {image}, {1, 1, 3, 1}), ElementsAre(-3, -6.5F, -9));
  op.kind = ops::PoolKind::max;
  EXPECT_THAT(result(op, {image}, {1, 1, 3, 1}), ElementsAre(-2, -4, -9));
}

TEST(Anchors, ResizeSamplings) {
  const auto resized = [](Sampling sampling) {
    return result(ops::ResizeImage{ops::ResizeKind::bilinear, sampling},
                  {floats({1, 1, 2, 1}, {0, 12}), ints({1, 4})}, {1, 1, 4, 1});
  };
  EXPECT_THAT(resized(Sampling::legacy), ElementsAre(0, 6, 12, 12));
  EXPECT_THAT(resized(Sampling::align_corners), ElementsAre(0, FloatEq(4), FloatEq(8), 12));
  EXPECT_THAT(resized(Sampling::half_pixel), ElementsAre(0, 3, 9, 12));
}

TEST(Anchors, ElementwiseFunctions) {
  EXPECT_THAT(result(ops::Unary{ops::UnaryKind::hard_swish}, {floats({3}, {-4, 1.5F, 5})}, {3}),
              ElementsAre(0, 1.125F, 5));
  EXPECT_THAT(result(ops::Binary{ops::BinaryKind::sub, Activation::relu6},
                     {floats({2, 1}, {3, 9}), floats({2}, {1, 4})}, {2, 2}),
              ElementsAre(2, 0, 6, 5));
  EXPECT_THAT(result(ops::Softmax{}, {floats({2}, {0, std::log(3.0F)})}, {2}),
              ElementsAre(FloatEq(0.25F), FloatEq(0.75F)));
  EXPECT_THAT(result<int8_t>(ops::Convert{ops::ConvertKind::quantize}, {floats({3}, {-1, 5, 1000})},
                             {3}, Quantization::per_tensor(2, 10)),
              ElementsAre(9, 13, 127));
}

TEST(Anchors, Reductions) {
  EXPECT_THAT(result(ops::Reduce{ops::ReduceKind::mean}, {counting({2, 3}), ints({-1})}, {2}),
              ElementsAre(1, 4));
  EXPECT_THAT(result<int32_t>(ops::ArgMax{}, {floats({4}, {1, 7, 7, 2}), ints({0})}, {}),
              ElementsAre(1));
}

TEST(Anchors, ConcatAndSplit) {
  const Tensor a = floats({2, 1}, {1, 2});
  EXPECT_THAT(result(ops::Concat{-1}, {a, counting({2, 2})}, {2, 3}),
              ElementsAre(1, 0, 1, 2, 2, 3));
  EXPECT_THAT(result(ops::Concat{1, true}, {a, counting({2, 1})}, {2, 2, 1}),
              ElementsAre(1, 0, 2, 1));
  const std::vector<Tensor> parts = apply_all(ops::Split{1, true}, {counting({3, 2})}, {{}, {}});
  EXPECT_EQ(parts[1].shape(), Shape{3});
  EXPECT_THAT(parts[1].values<float>(), ElementsAre(1, 3, 5));
}

TEST(Anchors, ConcatRescalesUint8) {
  const Quantization whole = Quantization::per_tensor(1, 10);
  const std::vector inputs = {
      Tensor::from_values<uint8_t>({1}, {7}, whole),
      Tensor::from_values<uint8_t>({3}, {0, 103, 255}, Quantization::per_tensor(2, 100))};
  EXPECT_THAT(result<uint8_t>(ops::Concat{}, inputs, {4}, whole), ElementsAre(7, 0, 16, 255));
}

TEST(Anchors, Slices) {
  const Tensor data = counting({3, 4});
  EXPECT_THAT(result(ops::Slice{}, {data, ints({1, 2}), ints({-1, 1})}, {2, 1}),
              ElementsAre(6, 10));
  // data[-1, ::-2]
  EXPECT_THAT(result(ops::StridedSlice{.begin_mask = 2, .end_mask = 2, .shrink_axis_mask = 1},
                     {data, ints({-1, 0}), ints({0, 0}), ints({1, -2})}, {2}),
              ElementsAre(11, 9));
  // data[..., None, 1:2]
  EXPECT_THAT(result(ops::StridedSlice{.ellipsis_mask = 1, .new_axis_mask = 2},
                     {data, ints({0, 0, 1}), ints({0, 0, 2}), ints({1, 1, 1})}, {3, 1, 1}),
              ElementsAre(1, 5, 9));
  EXPECT_THAT(result(ops::StridedSlice{.end_is_offset = true},
                     {counting({5}), ints({2}), ints({2}), ints({1})}, {2}),
              ElementsAre(2, 3));
}

TEST(Anchors, TransposeAndPad) {
  EXPECT_THAT(result(ops::Transpose{}, {counting({2, 1, 3}), ints({2, 0, 1})}, {3, 2, 1}),
              ElementsAre(0, 3, 1, 4, 2, 5));
  const Quantization steps = Quantization::per_tensor(1, -5);
  const std::vector inputs = {Tensor::from_values<int8_t>({1, 2}, {1, 2}, steps),
                              Tensor::from_values<int32_t>({2, 2}, {1, 0, 0, 1})};
  EXPECT_THAT(result<int8_t>(ops::Pad{}, inputs, {2, 3}, steps), ElementsAre(-5, -5, -5, 1, 2, -5));
}

TEST(Anchors, Gathers) {
  const Tensor data = counting({2, 3});
  EXPECT_THAT(result(ops::Gather{1}, {data, ints({2, 0})}, {2, 2}), ElementsAre(2, 0, 5, 3));
  EXPECT_THAT(result(ops::Gather{1, 1}, {data, ints({2, 0})}, {2}), ElementsAre(2, 3));
  EXPECT_THAT(result(ops::GatherNd{}, {data, ints({1, 1})}, {}), ElementsAre(4));
}

TEST(Anchors, ShapesOnly) {
  const Tensor data = counting({2, 1, 1});
  EXPECT_THAT(result(ops::Reshape{}, {data, ints({1, -1})}, {1, 2}), ElementsAre(0, 1));
  EXPECT_THAT(result(ops::Squeeze{{-1}}, {data}, {2, 1}), ElementsAre(0, 1));
  EXPECT_THAT(result(ops::ExpandDims{}, {data, ints({-4})}, {1, 2, 1, 1}), ElementsAre(0, 1));
  EXPECT_THAT(result<int64_t>(ops::ShapeOf{}, {data}, {3}), ElementsAre(2, 1, 1));
  EXPECT_THAT(result(ops::Reshape{}, {counting({0, 6}), ints({0, 2, -1})}, {0, 2, 3}),
              ElementsAre());
}

TEST(Anchors, BadOperandsAreRefused) {
  const auto attempt = [](const Op& op, std::vector<Tensor> others) {
    others.insert(others.begin(), counting({2, 3}));
    return [op, others] { apply_all(op, others, {{}}); };
  };
  EXPECT_THAT(attempt(ops::Gather{1}, {ints({3})}), refused("the value is 3"));
  EXPECT_THAT(attempt(ops::GatherNd{}, {ints({0, -1})}), refused("the value is -1"));
  EXPECT_THAT(attempt(ops::Reshape{}, {ints({4, -1})}),
              refused("do not fit the new shape [4, -1]"));
  EXPECT_THAT(attempt(ops::Reshape{}, {ints({-1, -1})}), refused("one -1"));
  EXPECT_THAT(attempt(ops::Squeeze{{0}}, {}), refused("has dimension 2"));
  EXPECT_THAT(attempt(ops::Concat{0}, {counting({2, 2})}), refused("cannot be joined"));
  EXPECT_THAT(attempt(ops::Transpose{}, {ints({1, -1})}), refused("not a permutation"));
  EXPECT_THAT(attempt(ops::Pad{}, {ints({0, 0, -1, 0})}), refused("cannot be padded by -1"));
  EXPECT_THAT(attempt(ops::Slice{}, {ints({1, 0}), ints({2, 1})}),
              refused("does not fit its axis"));
  EXPECT_THAT(attempt(ops::StridedSlice{}, {ints({0}), ints({1}), ints({0})}), refused("zero"));
  EXPECT_THAT(attempt(ops::StridedSlice{.shrink_axis_mask = 1}, {ints({2}), ints({3}), ints({1})}),
              refused("outside its axis"));
}

}  // namespace
}  // namespace ferrule::testing

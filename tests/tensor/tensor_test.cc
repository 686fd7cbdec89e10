#include "ferrule/tensor.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "support/refusal.h"
#include "tensor/convert.h"

namespace ferrule {
namespace {

using Doubles = std::vector<double>;

template <typename T>
std::vector<int> elements(const TensorView<T>& view) {
  std::vector<int> values;
  for (const Index& index : view.indices()) values.push_back(view.at(index));
  return values;
}

TEST(Shape, TellsAScalarFromAnEmptyTensor) {
  EXPECT_EQ(Shape{}.element_count(), 1);
  EXPECT_EQ(Shape{}.rank(), 0);
  EXPECT_EQ(Shape{0}.element_count(), 0);
  EXPECT_EQ(to_string(Shape{}), "[]");
  EXPECT_EQ(elements(Tensor(DType::int32, Shape{}).view<int32_t>()).size(), 1U);
  EXPECT_TRUE(elements(Tensor(DType::int32, {3, 0, 2}).view<int32_t>()).empty());
}

TEST(Shape, IsRowMajor) {
  const Shape shape{2, 3, 4};
  EXPECT_EQ(shape.strides(), (Index{12, 4, 1}));
  EXPECT_EQ(shape.flatten({1, 2, 3}), 23);
  EXPECT_EQ(shape.unflatten(17), (Index{1, 1, 1}));
  EXPECT_REFUSED(shape.flatten({0, 3, 0}), "outside shape [2, 3, 4]");
  EXPECT_REFUSED(shape.flatten({0, 0}), "outside");
  EXPECT_REFUSED(shape.unflatten(24), "outside");
}

TEST(Shape, RefusesWhatCouldOverflow) {
  EXPECT_REFUSED((Shape{2, -1}), "negative");
  EXPECT_REFUSED((Shape{INT64_MAX, 2}), "limit");
  EXPECT_REFUSED((Shape{0, INT32_MAX, INT32_MAX}), "limit");
  EXPECT_REFUSED((Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}), "rank of 9");
}

TEST(TensorView, SlicesAndTransposesWithoutCopying) {
  std::array<int, 6> data = {0, 1, 2, 3, 4, 5};
  const TensorView<int> view(data.data(), sizeof(data), {2, 3});
  EXPECT_EQ(elements(view.transpose({1, 0})), (std::vector{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(elements(view.slice(1, 0, 3, 2)), (std::vector{0, 2, 3, 5}));
  EXPECT_TRUE(view.slice(0, 1, 2).is_contiguous());
  EXPECT_FALSE(view.slice(1, 1, 2).is_contiguous());
  view.transpose({1, 0}).slice(0, 2, 3).at({0, 1}) = 50;
  EXPECT_EQ(data[5], 50);
}

TEST(TensorView, NeverReachesOutsideItsBytes) {
  std::array<int, 6> data = {0, 1, 2, 3, 4, 5};
  const auto view = [&](size_t bytes, const Shape& shape, const Index& strides, int64_t offset) {
    return TensorView<int>(data.data(), bytes, shape, strides, offset);
  };
  EXPECT_EQ(elements(view(24, {3}, {-2}, 4)), (std::vector{4, 2, 0}));
  EXPECT_REFUSED(view(24, {3}, {-2}, 3), "outside");
  EXPECT_REFUSED(view(23, {6}, {1}, 0), "outside");
  EXPECT_REFUSED(view(24, {3}, {INT64_MAX}, 0), "outside");
  EXPECT_REFUSED(view(24, {2, 3}, {3, 1}, 0).at({0, 3}), "outside");
  EXPECT_REFUSED(view(24, {2, 3}, {3, 1}, 0).slice(1, 2, 4), "cannot slice");
  EXPECT_REFUSED(view(24, {2, 3}, {3, 1}, 0).transpose({0, 0}), "not a permutation");
  EXPECT_REFUSED(TensorView<int>(nullptr, 4, {1}), "null");
}

TEST(Float16, HasTheValuesOfTheStandard) {
  EXPECT_EQ(Float16(1.0).bits, 0x3C00);
  EXPECT_EQ(Float16(-2.0).bits, 0xC000);
  EXPECT_EQ(Float16(-0.0).bits, 0x8000);
  EXPECT_EQ(Float16(0x1p-24).bits, 0x0001);
  EXPECT_EQ(Float16(65519.9).bits, 0x7BFF);
  EXPECT_EQ(Float16(65520.0).bits, 0x7C00);
  EXPECT_TRUE(std::isnan(static_cast<float>(Float16(std::nan("")))));
}

TEST(Float16, RoundsEveryMidpointToEven) {
  Float16 low;
  Float16 high;
  for (high.bits = 1; high.bits < 0x7C00; low.bits = high.bits++) {
    const double middle = (static_cast<double>(low) + static_cast<double>(high)) / 2;
    ASSERT_EQ(Float16(static_cast<double>(high)).bits, high.bits);
    ASSERT_EQ(Float16(middle).bits, high.bits & ~1);
    ASSERT_EQ(Float16(std::nextafter(middle, 0)).bits, low.bits);
    ASSERT_EQ(Float16(std::nextafter(middle, 1e9)).bits, high.bits);
  }
}

TEST(Tensor, IsGeneratedFromItsIndices) {
  const Tensor tensor =
      Tensor::generate<int16_t>({2, 2}, [](const Index& at) { return 10 * at[0] + at[1]; });
  EXPECT_EQ(stored_values(tensor), (Doubles{0, 1, 10, 11}));
  EXPECT_REFUSED(tensor.values<uint16_t>(), "accessed as uint16");
}

TEST(Tensor, IsAValue) {
  Tensor original = Tensor::from_values<int32_t>({2}, {1, 2});
  const Tensor copy = original;
  original.mutable_values<int32_t>()[0] = 9;
  EXPECT_EQ(stored_values(copy), (Doubles{1, 2}));
}

TEST(Tensor, CopiesBorrowedBytesOnTheFirstWrite) {
  const std::array<int32_t, 2> lent = {1, 2};
  Tensor tensor = Tensor::borrow({DType::int32, {2}}, std::as_bytes(std::span(lent)));
  EXPECT_EQ(tensor.values<int32_t>().data(), lent.data());
  tensor.mutable_values<int32_t>()[0] = 9;
  EXPECT_EQ(stored_values(tensor), (Doubles{9, 2}));
  EXPECT_EQ(lent[0], 1);
}

TEST(Tensor, RefusesInconsistentDescriptions) {
  EXPECT_REFUSED(Tensor::from_values<float>({3}, {1, 2}), "takes 12 bytes, not 8");
  EXPECT_REFUSED(Tensor(DType::float32, {1}, Quantization::per_tensor(1, 0)),
                 "cannot be quantized");
  EXPECT_REFUSED(Tensor(DType::int8, {1}, Quantization::per_tensor(0, 0)), "scale");
  EXPECT_REFUSED(Tensor(DType::int8, {1}, Quantization::per_tensor(1, 128)), "zero point");
  EXPECT_REFUSED(Tensor(DType::int8, {3}, {{1, 2}, {0, 0}, 0}), "do not fit");
}

TEST(Quantize, RoundsTiesAwayFromZeroAndSaturates) {
  const Tensor real =
      Tensor::from_values<double>({7}, {0.25, -0.25, 1.25, 0.2, 1e300, -99, std::nan("")});
  const Tensor stored = quantize(real, DType::int8, Quantization::per_tensor(0.5F, 3));
  EXPECT_EQ(stored_values(stored), (Doubles{4, 2, 6, 3, 127, -128, 3}));
  EXPECT_EQ(stored_values(dequantize(stored)), (Doubles{0.5, -0.5, 1.5, 0, 62, -65.5, 0}));
}

TEST(Quantize, FollowsAnInnerChannelAxis) {
  const Tensor real = Tensor::generate<float>({2, 2, 2}, [](const Index& /*at*/) { return 8; });
  const Tensor stored = quantize(real, DType::uint8, {{1, 4}, {0, 100}, 1});
  EXPECT_EQ(stored_values(stored), (Doubles{8, 8, 102, 102, 8, 8, 102, 102}));
  EXPECT_EQ(real_values(stored), Doubles(8, 8));
}

}  // namespace
}  // namespace ferrule

#include "ferrule/tensor_buffer.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "support/refusal.h"

namespace ferrule {
namespace {

using Ints = std::vector<int>;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr std::array kAllTypes = {DType::boolean, DType::int8,    DType::uint8,   DType::int16,
                                  DType::uint16,  DType::int32,   DType::uint32,  DType::int64,
                                  DType::uint64,  DType::float16, DType::float32, DType::float64};

class BufferOfEveryType : public testing::TestWithParam<DType> {};

INSTANTIATE_TEST_SUITE_P(, BufferOfEveryType, testing::ValuesIn(kAllTypes),
                         [](const auto& test) { return std::string(to_string(test.param)); });

TEST_P(BufferOfEveryType, TakesScalarAndEmptyShapes) {
  TensorBuffer buffer = TensorBuffer::dynamic(GetParam());
  EXPECT_EQ(buffer.shape(), Shape{0});
  buffer.load(Ints{1}, {});
  EXPECT_EQ(buffer.shape().rank(), 0);
  EXPECT_EQ(buffer.get<double>(0), 1);
  EXPECT_EQ(buffer.bytes().size(), dtype_size(GetParam()));
  EXPECT_EQ(buffer.to_tensor().info(), (TensorInfo{GetParam(), {}}));
  buffer.load(Ints{}, {2, 0});
  EXPECT_EQ(buffer.to_tensor().shape(), (Shape{2, 0}));
  EXPECT_TRUE(buffer.to_vector<float>().empty());
  EXPECT_REFUSED(buffer.get<int>(0), "outside");
}

TEST_P(BufferOfEveryType, ConvertsToEveryOther) {
  TensorBuffer buffer = TensorBuffer::fixed(GetParam(), {1, 3});
  EXPECT_EQ(buffer.to_vector<int>(), (Ints{0, 0, 0}));
  buffer.load(std::array{100.0F, 0.0F, 1.0F});
  for (const DType other : kAllTypes) {
    const TensorBuffer converted = buffer.converted(other);
    const int first = GetParam() == DType::boolean || other == DType::boolean ? 1 : 100;
    EXPECT_EQ(converted.to_vector<int>(), (Ints{first, 0, 1})) << to_string(other);
    EXPECT_EQ(converted.dtype(), other);
    EXPECT_EQ(converted.shape(), buffer.shape());
    EXPECT_TRUE(converted.is_fixed());
  }
  EXPECT_EQ(buffer.to_vector<bool>(), (std::vector{true, false, true}));
  EXPECT_FALSE(TensorBuffer::dynamic(GetParam()).converted(DType::int8).is_fixed());
}

TEST_P(BufferOfEveryType, ConvertsTheOtherByteOrder) {
  TensorBuffer buffer = TensorBuffer::fixed(GetParam(), {2});
  buffer.load(Ints{0, 1});
  std::vector<std::byte> reversed(buffer.bytes().rbegin(), buffer.bytes().rend());
  const std::vector<std::byte> original = reversed;
  buffer.load_bytes(reversed.data(), reversed.size(), {2}, std::endian::big);
  EXPECT_EQ(buffer.to_vector<int>(), (Ints{1, 0}));
  EXPECT_EQ(reversed, original);
}

TEST(TensorBuffer, SaturatesAndTruncatesOnTheWayIn) {
  TensorBuffer buffer = TensorBuffer::dynamic(DType::uint8);
  buffer.load(std::array{500.1, 4.2, 4.9, -0.9, -7.0, kNan, kInfinity}, {7});
  EXPECT_EQ(buffer.to_vector<int>(), (Ints{255, 4, 4, 0, 0, 0, 255}));
  buffer.load(Ints{500, -1}, {2});
  EXPECT_EQ(buffer.to_vector<int>(), (Ints{255, 0}));
  buffer.set(1, 300U);
  EXPECT_EQ(buffer.get<int>(1), 255);
}

TEST(TensorBuffer, SaturatesAndTruncatesOnTheWayOut) {
  TensorBuffer buffer = TensorBuffer::dynamic(DType::float32);
  buffer.load(std::array{-2.9, 0x1p31, 0x1p63, 0x1p64, -kInfinity, kNan}, {6});
  EXPECT_EQ(buffer.to_vector<int>(), (Ints{-2, INT32_MAX, INT32_MAX, INT32_MAX, INT32_MIN, 0}));
  EXPECT_EQ(buffer.get<int64_t>(2), INT64_MAX);
  EXPECT_EQ(buffer.get<uint64_t>(2), uint64_t{1} << 63);
  EXPECT_EQ(buffer.get<uint64_t>(3), UINT64_MAX);
  EXPECT_FALSE(buffer.get<bool>(5));
  EXPECT_EQ(buffer.get<Float16>(1).bits, 0x7C00);
}

TEST(TensorBuffer, KeepsEveryBitOfLargeIntegers) {
  TensorBuffer buffer = TensorBuffer::fixed(DType::int64, {2});
  buffer.load(std::array<uint64_t, 2>{(uint64_t{1} << 62) + 1, UINT64_MAX});
  EXPECT_EQ(buffer.to_vector<int64_t>(), (std::vector{(int64_t{1} << 62) + 1, INT64_MAX}));
}

TEST(TensorBuffer, IsUnchangedByWhatItRefuses) {
  TensorBuffer fixed = TensorBuffer::fixed(DType::int16, {2, 1});
  TensorBuffer dynamic = TensorBuffer::dynamic(DType::int16);
  const std::array<int16_t, 3> other = {7, 8, 9};
  fixed.load(Ints{1, 2});
  dynamic.load(Ints{1, 2}, {2, 1});
  EXPECT_REFUSED(fixed.load(Ints{3, 4}, {1, 2}), "fixed at shape [2, 1] cannot take [1, 2]");
  EXPECT_REFUSED(fixed.load(Tensor(DType::int16, {2})), "fixed");
  EXPECT_REFUSED(fixed.load_bytes(other.data(), 6, {3}), "fixed");
  EXPECT_REFUSED(fixed.resize({3}), "fixed");
  for (TensorBuffer* buffer : {&fixed, &dynamic}) {
    EXPECT_REFUSED(buffer->load(other), "takes 2 values, not 3");
    EXPECT_REFUSED(buffer->load(other, {4}), "[4]");
    EXPECT_REFUSED(buffer->load_bytes(other.data(), 5), "takes 4 bytes, not 5");
    EXPECT_REFUSED(buffer->load_bytes(static_cast<void*>(nullptr), 4), "null");
    EXPECT_REFUSED(buffer->get<int>(-1), "outside");
    EXPECT_REFUSED(buffer->set(2, 0), "outside");
    EXPECT_EQ(buffer->shape(), (Shape{2, 1}));
    EXPECT_EQ(buffer->to_vector<int>(), (Ints{1, 2}));
  }
}

TEST(TensorBuffer, ResizesWhenDynamic) {
  TensorBuffer buffer = TensorBuffer::dynamic(DType::int32);
  buffer.load(Tensor::from_values<float>({2}, {1, 2}));
  buffer.resize({2, 2});
  EXPECT_EQ(buffer.to_vector<int>(), (Ints{1, 2, 0, 0}));
  buffer.resize({1});
  EXPECT_EQ(buffer.to_vector<int>(), Ints{1});
  buffer.load_bytes(static_cast<void*>(nullptr), 0, {0});
  EXPECT_EQ(buffer.element_count(), 0);
}

TEST(TensorBuffer, AliasesASliceAtAnyAlignment) {
  alignas(2) std::array<uint8_t, 6> memory = {9, 1, 0, 2, 0, 9};
  TensorBuffer buffer = TensorBuffer::dynamic(DType::uint16);
  buffer.load_bytes(memory.data() + 1, 4, {2});
  memory[1] = 5;
  EXPECT_EQ(buffer.to_vector<int>(), (Ints{5, 2}));
  buffer.load(Ints{3, 4});
  buffer.set(1, 0x0706);
  EXPECT_EQ(memory, (std::array<uint8_t, 6>{9, 3, 0, 6, 7, 9}));

  TensorBuffer copy = buffer;
  copy.set(0, 0);
  buffer.load(Ints{0, 0, 0}, {3});
  EXPECT_EQ(memory, (std::array<uint8_t, 6>{9, 3, 0, 6, 7, 9}));
}

TEST(TensorBuffer, CopiesReadOnlyMemoryOnTheFirstWrite) {
  const Ints memory = {1, 2};
  TensorBuffer buffer = TensorBuffer::fixed(DType::int32, {2});
  buffer.load_bytes(memory.data(), 8);
  EXPECT_EQ(static_cast<const void*>(buffer.bytes().data()), memory.data());
  buffer.set(0, 9);
  EXPECT_EQ(buffer.to_vector<int>(), (Ints{9, 2}));
  buffer.load_bytes(memory.data(), 8);
  buffer.load(Ints{5, 6});
  buffer.load_bytes(memory.data(), 8);
  buffer.mutable_bytes()[4] = std::byte{7};
  EXPECT_EQ(buffer.to_vector<int>(), (Ints{1, 7}));
  EXPECT_EQ(memory, (Ints{1, 2}));
}

TEST(TensorBuffer, LoadsFromItsOwnMemory) {
  TensorBuffer buffer = TensorBuffer::dynamic(DType::int16);
  buffer.load(Ints{0x0201, 0x0403, 0, 0}, {4});
  buffer.load(std::span(reinterpret_cast<const uint8_t*>(buffer.bytes().data()), 4));
  EXPECT_EQ(buffer.to_vector<int>(), (Ints{1, 2, 3, 4}));
  buffer.load_bytes(buffer.bytes().data() + 2, 4, {2});
  EXPECT_EQ(buffer.to_vector<int>(), (Ints{2, 3}));
}

TEST(TensorBuffer, IsEmptyAfterAMove) {
  TensorBuffer source = TensorBuffer::fixed(DType::int32, {2});
  const TensorBuffer target = std::move(source);
  EXPECT_EQ(target.bytes().size(), 8U);
  EXPECT_EQ(source.shape(), Shape{0});  // NOLINT(bugprone-use-after-move)
}

}  // namespace
}  // namespace ferrule

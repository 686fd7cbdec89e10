// What an accessor takes from a temporary stays valid for a whole range-based loop.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "ferrule/ferrule.hpp"

namespace ferrule {
namespace {

using ::testing::ElementsAre;

/// {1, 2, 3}, in memory that turns to zeros when its last owner lets go of it.
Tensor perishable() {
  static std::array<float, 3> memory;
  memory = {1, 2, 3};
  const std::shared_ptr<const void> owner(&memory, [](auto* values) { values->fill(0); });
  return Tensor::borrow({DType::float32, {3}}, std::as_bytes(std::span(memory)), owner);
}

TEST(Temporaries, ValuesKeepTheTensorAlive) {
  std::vector<float> seen;
  for (const float value : perishable().values<float>()) seen.push_back(value);
  for (const float value : perishable().values<float>().subspan(1).first(1)) seen.push_back(value);
  for (const float value : perishable().mutable_values<float>().last(1)) seen.push_back(value);
  EXPECT_THAT(seen, ElementsAre(1, 2, 3, 2, 3));

  const auto bytes = perishable().bytes();
  EXPECT_EQ(bytes[3], std::byte{0x3F});
}

TEST(Temporaries, ViewsKeepTheTensorAlive) {
  const auto tail = perishable().view<float>().slice(0, 1, 3);
  EXPECT_EQ(tail.at({1}), 3);
  const TensorView<const float> converted = perishable().mutable_view<float>();
  EXPECT_EQ(converted.at({1}), 2);
}

TEST(Temporaries, BytesKeepABufferAlive) {
  const auto filled = [] {
    auto buffer = TensorBuffer::fixed(DType::uint8, {2});
    buffer.load(std::array{7, 9});
    return buffer;
  };
  std::vector<int> seen;
  for (const std::byte byte : filled().bytes()) seen.push_back(std::to_integer<int>(byte));
  for (const std::byte byte : filled().mutable_bytes()) seen.push_back(std::to_integer<int>(byte));
  EXPECT_THAT(seen, ElementsAre(7, 9, 7, 9));
}

template <typename... Results>
constexpr bool kAreValues = (!std::is_reference_v<Results> && ...);

static_assert(
    kAreValues<decltype(Tensor().info()), decltype(Tensor().shape()),
               decltype(Tensor().quantization()), decltype(Shape().extents()),
               decltype(Tensor().view<float>().shape()), decltype(Tensor().view<float>().strides()),
               decltype(TensorBuffer::dynamic(DType::int8).shape()),
               decltype(std::declval<Program>().inputs()),
               decltype(std::declval<Program>().outputs()),
               decltype(std::declval<Execution>().peek_output(0))>);

}  // namespace
}  // namespace ferrule

#include "diff/core/error_map.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <limits>

namespace ferrule::verify {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <typename T, typename Predicate>
ErrorMap map_where(const Shape& shape, const Predicate& is_wrong) {
  return map_errors(Tensor(dtype_of<T>(), shape), Tensor::generate<T>(shape, is_wrong), {});
}

TEST(ErrorMap, ABorderPointsAtPadding) {
  const ErrorMap map = map_where<float>({1, 9, 9, 4}, [](const Index& at) { return at[2] == 8; });
  EXPECT_EQ(map.wrong, 36);
  EXPECT_THAT(map.pattern, HasSubstr("padding"));
  EXPECT_EQ(map.by_position.shares[8], 1);
  EXPECT_EQ(map.by_position.shares[7], 0);
}

TEST(ErrorMap, AStripeNamesItsChannel) {
  const ErrorMap map = map_where<float>({1, 9, 9, 4}, [](const Index& at) { return at[3] == 1; });
  EXPECT_THAT(map.pattern, HasSubstr("channel 1 of 4"));
  EXPECT_THAT(map.by_channel.shares, ElementsAre(0, 1, 0, 0));
}

TEST(ErrorMap, SingleStepsPointAtRounding) {
  EXPECT_THAT(map_where<int8_t>({}, [](const Index&) { return 1; }).pattern, HasSubstr("rounding"));
}

TEST(ErrorMap, ALargeTensorIsBinned) {
  const ErrorMap map = map_where<float>({2, 100, 70, 1}, [](const Index&) { return 1; });
  EXPECT_EQ(map.pattern, "");
  EXPECT_EQ(map.by_position.shares, std::vector<float>(64 * 64, 1));
}

TEST(Compare, TellsApartIntegersThatRoundToOneDouble) {
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(compare(Tensor::from_values<int64_t>({1}, {kLargest}),
                    Tensor::from_values<int64_t>({1}, {kLargest - 1}))
                .error,
            1);
}

TEST(Compare, NonFiniteValuesMustSitInTheSamePlaces) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  constexpr float kInf = std::numeric_limits<float>::infinity();
  const Tensor expected = Tensor::from_values<float>({3}, {kNan, kInf, 0.0F});
  EXPECT_EQ(compare(expected, Tensor::from_values<float>({3}, {-kNan, kInf, -0.0F})).wrong, 0);
  EXPECT_EQ(compare(expected, Tensor::from_values<float>({3}, {0, -kInf, kNan}), {1e38, 1}).wrong,
            3);
}

}  // namespace
}  // namespace ferrule::verify

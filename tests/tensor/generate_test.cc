#include "tensor/generate.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "support/refusal.h"
#include "tensor/convert.h"

namespace ferrule {
namespace {

using Doubles = std::vector<double>;

Doubles draw(const TensorInfo& info, std::string_view text, uint64_t seed = 0,
             uint64_t stream = 0) {
  return stored_values(generate(info, parse_generator(text).value(), seed, stream));
}

std::set<double> distinct(const Doubles& values) { return {values.begin(), values.end()}; }

TEST(Random, IsSplitMix64) {
  Random random(0);
  EXPECT_EQ(random.bits(), 0xE220A8397B1DCDAF);
  EXPECT_EQ(random.bits(), 0x6E789E6AA1B965F4);
  EXPECT_EQ(random.bits(), 0x06C45D188009454F);
}

TEST(Random, NormalIsThePolarMethodWithAnAccurateLogarithm) {
  Random normal(7);
  Random uniform(7);
  for (int i = 0; i < 10'000; ++i) {
    const double x = 2 * uniform.uniform() - 1;
    const double y = 2 * uniform.uniform() - 1;
    const double square = x * x + y * y;
    if (square >= 1) continue;
    ASSERT_NEAR(normal.normal(), x * std::sqrt(-2 * std::log(square) / square), 1e-13);
  }
}

TEST(Generate, RandomSuitsTheType) {
  const Doubles floats = draw({DType::float32, {5000}}, "random");
  EXPECT_NEAR(std::ranges::min(floats), 0.005, 0.005);
  EXPECT_NEAR(std::ranges::max(floats), 0.995, 0.005);
  EXPECT_EQ(distinct(draw({DType::int64, {100}}, "random")), (std::set<double>{0, 1}));
  EXPECT_EQ(distinct(draw({DType::boolean, {100}}, "random")), (std::set<double>{0, 1}));
  const TensorInfo quantized{DType::int8, {5000}, Quantization::per_tensor(0.1F, 5)};
  EXPECT_EQ(distinct(draw(quantized, "random")).size(), 256U);
}

TEST(Generate, RangesLeaveOutTheirEndEvenAfterRounding) {
  EXPECT_EQ(distinct(draw({DType::int32, {200}}, "uniform:-2:1")), (std::set<double>{-2, -1, 0}));
  EXPECT_EQ(distinct(draw({DType::float16, {200}}, "uniform:2048:2052")),
            (std::set<double>{2048, 2050}));
  EXPECT_EQ(distinct(draw({DType::float16, {200}}, "uniform:-2052:-2048")),
            (std::set<double>{-2052, -2050}));
  EXPECT_EQ(distinct(draw({DType::float32, {200}}, "uniform:16777216:16777220")),
            (std::set<double>{16777216, 16777218}));
}

TEST(Generate, RampTakesEvenSteps) {
  EXPECT_EQ(draw({DType::float32, {2, 2}}, "ramp:-5:5"), (Doubles{-5, -2.5, 0, 2.5}));
  EXPECT_EQ(draw({DType::int32, {3}}, "ramp:3:0"), (Doubles{3, 2, 1}));
  EXPECT_EQ(draw({DType::float32, {}}, "ramp:1:2"), (Doubles{1}));
  EXPECT_EQ(draw({DType::float32, {0}}, "ramp:1:2"), Doubles{});
}

TEST(Generate, ParametersAreRealValuesForAQuantizedTensor) {
  const TensorInfo info{DType::uint8, {2}, Quantization::per_tensor(0.5F, 10)};
  EXPECT_EQ(draw(info, "zeros"), (Doubles{10, 10}));
  EXPECT_EQ(draw(info, "ramp:-1:3"), (Doubles{8, 12}));
}

TEST(Generate, NormalHasItsMeanAndDeviation) {
  constexpr int kCount = 40'000;
  double sum = 0;
  double squares = 0;
  for (const double value : draw({DType::float64, {kCount}}, "normal:3:2")) {
    sum += value;
    squares += (value - 3) * (value - 3);
  }
  EXPECT_NEAR(sum / kCount, 3, 0.04);  // Four standard errors.
  EXPECT_NEAR(std::sqrt(squares / kCount), 2, 0.03);
}

TEST(Generate, DependsOnTheSeedAndTheStream) {
  const TensorInfo info{DType::float32, {8}};
  EXPECT_EQ(draw(info, "random:5", 99), draw(info, "random", 5));
  EXPECT_NE(draw(info, "random", 5), draw(info, "random", 6));
  EXPECT_NE(draw(info, "random", 5, 0), draw(info, "random", 5, 1));
}

TEST(ParseGenerator, LeavesFileNamesAloneAndRefusesBadParameters) {
  EXPECT_FALSE(parse_generator("random.npy"));
  EXPECT_FALSE(parse_generator("./zeros"));
  for (const char* text : {"random:", "random:-1", "random:1:2", "uniform", "uniform:1:1",
                           "uniform:0:inf", "normal:0:-1", "ramp:0:1x", "ramp:nan:1", "zeros:0"}) {
    EXPECT_REFUSED(parse_generator(text), "cannot generate") << text;
  }
}

}  // namespace
}  // namespace ferrule

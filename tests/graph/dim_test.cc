#include "graph/symbolic/dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>
#include <vector>

#include "graph/symbolic/symbols.h"

namespace ferrule {
namespace {

/// The values of all expressions when the symbols, which come first, have the `given` ones. Empty
/// if a guard fails.
std::vector<int64_t> evaluate(const Symbols& symbols, const std::vector<int64_t>& given) {
  std::vector<int64_t> values(symbols.size());
  std::ranges::copy(given, values.begin());
  Symbols::Progress progress;
  return symbols.evaluate(values, progress, values.size()) ? values : std::vector<int64_t>();
}

TEST(Dim, EqualPolynomialsAreOneExpression) {
  Symbols symbols;
  const Dim a = symbols.add_dimension(5);
  const Dim b = symbols.add_dimension(7);
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ((floor_div(a - 2, 2) + 1) * 64, 64 * floor_div(a, 2));
  EXPECT_EQ(a + 3 - a, 3);
  EXPECT_EQ(exact_div(a * b * 12, b * 4), a * 3);
  EXPECT_FALSE(exact_div(a * 7, b));
}

TEST(Dim, AGuardAdmitsOnlyCallsWithTheSameAnswer) {
  Symbols symbols;
  const Dim width = symbols.add_dimension(320);
  EXPECT_TRUE(guard_less(width, 512));
  EXPECT_FALSE(guard_equal(width, 7));
  EXPECT_FALSE(evaluate(symbols, {511}).empty());
  EXPECT_TRUE(evaluate(symbols, {512}).empty());
  EXPECT_TRUE(evaluate(symbols, {7}).empty());
}

TEST(Dim, ADimensionOfOneIsAConstant) {
  Symbols symbols;
  EXPECT_EQ(as_dimension(floor_div(symbols.add_dimension(5), 4)), 1);
  EXPECT_FALSE(evaluate(symbols, {7}).empty());
  EXPECT_TRUE(evaluate(symbols, {8}).empty());
  EXPECT_TRUE(evaluate(symbols, {3}).empty());
}

TEST(Dim, RandomExpressionsHaveTheValuesOfPlainArithmetic) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto dimension = [&] { return static_cast<int64_t>(2 + random() % 40); };
  for (int trial = 0; trial < 2000; ++trial) {
    Symbols symbols;
    const std::vector<int64_t> given = {dimension(), dimension()};
    std::vector<Dim> dims = {
        symbols.add_dimension(dimension()), symbols.add_dimension(dimension()), 2, 3, -4, 8};
    std::vector<int64_t> plain = {given[0], given[1], 2, 3, -4, 8};
    for (int step = 0; step < 8; ++step) {
      const size_t i = random() % dims.size();
      const size_t j = random() % dims.size();
      const int64_t x = plain[i];
      const int64_t y = plain[j];
      if (std::max(std::abs(x), std::abs(y)) > 1'000'000) continue;
      const auto add = [&](Dim dim, int64_t value) {
        dims.push_back(dim);
        plain.push_back(value);
      };
      const auto kind = random() % 6;
      if (kind == 0) add(dims[i] + dims[j], x + y);
      if (kind == 1) add(dims[i] - dims[j], x - y);
      if (kind == 2) add(dims[i] * dims[j], x * y);
      if (kind == 3) add(min(dims[i], dims[j]), std::min(x, y));
      if (kind == 4) add(max(dims[i], dims[j]), std::max(x, y));
      if (kind == 5) add(floor_div(dims[i], dims[j]), y > 0 ? (x - (x % y + y) % y) / y : 0);
    }
    const std::vector<int64_t> values = evaluate(symbols, given);
    ASSERT_FALSE(values.empty()) << trial;
    for (size_t i = 0; i < dims.size(); ++i) {
      ASSERT_EQ(SymbolValues(values)[dims[i]], plain[i]) << "trial " << trial << ", " << i;
    }
  }
}

}  // namespace
}  // namespace ferrule

// The operator suite relies on Tolerance, so these tests give it wrong results to reject.
#include "conformance/tolerance.h"

#include <gtest/gtest.h>

#include <cmath>

#include "conformance/layers.h"

namespace ferrule::testing {
namespace {

using namespace conformance;

/// Whether the result of a convolution still passes after `edit` has changed its last element.
template <typename T, typename Edit>
bool passes(Numbers numbers, const Edit& edit) {
  Draft draft(numbers, 1);
  const TensorId id = conv(draft, draft.input({1, 5, 5, 9}), 7, {.kernel = {3, 3}});
  Tensor result = draft.value(id);
  T& last = result.mutable_values<T>().back();
  last = static_cast<T>(edit(last));
  return Tolerance(draft, {}).check(id, result).empty();
}

float next_float(float value) { return std::nextafter(value, INFINITY); }

TEST(Tolerance, AllowsOnlyRoundingInRealNumbers) {
  EXPECT_TRUE(passes<float>(Numbers::real, next_float));
  EXPECT_FALSE(passes<float>(Numbers::real, [](float value) { return value + 1e-3F; }));
  EXPECT_FALSE(passes<float>(Numbers::real, [](float) { return NAN; }));
}

TEST(Tolerance, AllowsNothingInWholeOrQuantizedNumbers) {
  EXPECT_FALSE(passes<float>(Numbers::whole, next_float));
  EXPECT_FALSE(passes<int8_t>(Numbers::int8, [](int8_t value) { return value ^ 1; }));
}

}  // namespace
}  // namespace ferrule::testing

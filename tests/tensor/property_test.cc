#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "ferrule/tensor.h"
#include "ferrule/tensor_buffer.h"

namespace ferrule {
namespace {

class Property : public testing::Test {
 protected:
  /// RapidCheck takes its seed from the environment only. One that is set there wins.
  static void SetUpTestSuite() { setenv("RC_PARAMS", "seed=1 max_success=300", 0); }
};

int64_t between(int64_t low, int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

Shape any_shape(int64_t lowest_rank) {
  Index dimensions;
  for (int64_t rank = between(lowest_rank, 5); rank > 0; --rank)
    dimensions.push_back(between(0, 4));
  return Shape(dimensions);
}

TEST_F(Property, IndicesComeInTheOrderOfTheirPositions) {
  EXPECT_TRUE(rc::check([] {
    const Shape shape = any_shape(0);
    int64_t position = 0;
    for (const Index& index : shape.indices()) {
      RC_ASSERT(shape.flatten(index) == position);
      RC_ASSERT(to_string(shape.unflatten(position)) == to_string(index));
      ++position;
    }
    RC_ASSERT(position == shape.element_count());
  }));
}

TEST_F(Property, ATransposedSliceShowsTheOriginalElements) {
  EXPECT_TRUE(rc::check([] {
    const Shape shape = any_shape(1);
    const Tensor tensor =
        Tensor::generate<int64_t>(shape, [&](const Index& at) { return shape.flatten(at); });
    Index order;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      order.push_back(axis);
      std::swap(order[axis], order[static_cast<int>(between(0, axis))]);
    }
    const auto axis = static_cast<int>(between(0, shape.rank() - 1));
    const int64_t end = between(0, shape[axis]);
    const int64_t begin = between(0, end);
    const int64_t step = between(1, 3);

    const auto sliced = tensor.view<int64_t>().slice(axis, begin, end, step);
    RC_ASSERT(sliced.shape()[axis] == (end - begin + step - 1) / step);
    const auto view = sliced.transpose(order);
    for (const Index& index : view.indices()) {
      Index source = index;
      for (int i = 0; i < shape.rank(); ++i) source[static_cast<int>(order[i])] = index[i];
      source[axis] = begin + source[axis] * step;
      RC_ASSERT(view.at(index) == shape.flatten(source));
    }
  }));
}

TEST_F(Property, ANarrowerIntegerIsTheClampedValue) {
  EXPECT_TRUE(rc::check([](int64_t value) {
    TensorBuffer buffer = TensorBuffer::fixed(DType::int64, {});
    buffer.set(0, value);
    const auto clamped = [value](int64_t low, int64_t high) {
      return std::clamp(value, low, high);
    };
    RC_ASSERT(int64_t{buffer.get<int8_t>(0)} == clamped(INT8_MIN, INT8_MAX));
    RC_ASSERT(int64_t{buffer.get<uint16_t>(0)} == clamped(0, UINT16_MAX));
    RC_ASSERT(int64_t{buffer.get<int32_t>(0)} == clamped(INT32_MIN, INT32_MAX));
    RC_ASSERT(static_cast<int64_t>(buffer.get<uint64_t>(0)) == clamped(0, INT64_MAX));
  }));
}

}  // namespace
}  // namespace ferrule

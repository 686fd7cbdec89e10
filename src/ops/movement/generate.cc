#include "ops/movement/generate.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/numeric_types.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

/// How many values there are, or a number beyond every dimension.
template <typename T>
int64_t progression_length(T start, T limit, T step) {
  if (!(step > 0 && start <= limit) && !(step < 0 && start >= limit)) {
    fail(ErrorCode::invalid_model, "steps of {} do not lead from {} to {}", step, start, limit);
  }
  constexpr int64_t kTooLong = 2 * Shape::kMaxElements;
  if constexpr (std::is_integral_v<T>) {
    const auto distance = [](int64_t a, int64_t b) {
      return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
    };
    if (start == limit) return 0;
    return std::min<uint64_t>((distance(start, limit) - 1) / distance(step, 0) + 1, kTooLong);
  } else {
    // Unlike min, fmin also gets rid of the NaN that infinities give.
    return static_cast<int64_t>(
        std::fmin(std::ceil(std::abs((limit - start) / step)), T{kTooLong}));
  }
}

}  // namespace

void Fill::infer(InferContext& context) const {
  context.expect_operands(2);
  movement::expect_one_value(context, 1, context.output().dtype);
  context.output_shapes[0] = movement::known_shape(context, 0);
}

Status Fill::evaluate(const EvalContext& context) const noexcept {
  movement::fill_output(context, context.input_data[1]);
  return {};
}

void ZerosLike::infer(InferContext& context) const {
  context.expect_operands(1);
  movement::expect_same_type(context);
  movement::expect_one_zero(context);
  context.output_shapes[0] = context.input(0).shape;
}

Status ZerosLike::evaluate(const EvalContext& context) const noexcept {
  movement::zero_output(context);
  return {};
}

void Progression::infer(InferContext& context) const {
  context.expect_operands(3);
  expect_one_type(context, 3, {DType::float32, DType::int32, DType::int64});
  const DType dtype = context.output().dtype;
  for (size_t i = 0; i < 3; ++i) movement::expect_one_value(context, i, dtype);
  visit_among<float, int32_t, int64_t>(dtype, [&]<typename T>(T) {
    const auto value = [&](size_t i) { return context.known_value(i).values<T>()[0]; };
    context.output_shapes[0] = Shape{progression_length(value(0), value(1), value(2))};
  });
}

Status Progression::evaluate(const EvalContext& context) const noexcept {
  visit_among<float, int32_t, int64_t>(context.output().dtype, [&]<typename T>(T) {
    T* values = context.out<T>();
    const T step = *context.in<T>(2);
    for (int64_t i = 0; i < context.output().shape[0]; ++i) {
      values[i] = i == 0 ? *context.in<T>(0) : values[i - 1] + step;
    }
  });
  return {};
}

void OneHot::list_attributes(Attributes& list) const { list.add("axis", axis); }

void OneHot::infer(InferContext& context) const {
  context.expect_operands(4);
  movement::expect_index_type(context, 0);
  movement::expect_integers(context, 1, 1);
  for (const size_t i : {2, 3}) movement::expect_one_value(context, i, context.output().dtype);
  const Shape& indices = context.input(0).shape;
  const int added = movement::checked_axis(axis, indices.rank() + 1);
  context.output_shapes[0] = movement::with_axis(indices, added, context.known_integers(1)[0]);
}

Status OneHot::evaluate(const EvalContext& context) const noexcept {
  movement::fill_output(context, context.input_data[3]);
  const Shape& output = context.output().shape;
  const auto added = static_cast<int>(movement::wrap_axis(axis, output.rank()));
  const int64_t depth = output[added];
  const int64_t inner = output.product(added + 1, output.rank());
  const auto size = static_cast<int64_t>(dtype_size(context.output().dtype));
  for (int64_t i = 0; i < context.input(0).shape.element_count(); ++i) {
    const int64_t index = context.integer(0, i);
    if (index < 0 || index >= depth) continue;
    const int64_t position = (i / inner * depth + index) * inner + i % inner;
    movement::copy_bytes(context.output_data[0] + position * size, context.input_data[2], size);
  }
  return {};
}

}  // namespace ferrule::ops

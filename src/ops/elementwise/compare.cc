#include "ops/elementwise/compare.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>

#include "ops/core/attributes.h"
#include "ops/core/numeric_types.h"
#include "ops/elementwise/broadcast_pairs.h"
#include "ops/quantization/integer_types.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {
namespace {

bool holds(Relation relation, std::partial_ordering order) {
  switch (relation) {
    case Relation::equal:
      return std::is_eq(order);
    case Relation::greater:
      return std::is_gt(order);
    case Relation::greater_equal:
      return std::is_gteq(order);
    case Relation::less:
      return std::is_lt(order);
    case Relation::less_equal:
      return std::is_lteq(order);
    case Relation::not_equal:
      break;
  }
  return std::is_neq(order);
}

bool tests_equality(Relation relation) {
  return relation == Relation::equal || relation == Relation::not_equal;
}

/// Compares `left(a)` with `right(b)`.
template <typename T, typename Key>
void compare(Relation relation, const EvalContext& context, const Key& left, const Key& right) {
  combine<T, T, bool>(context, [&](T a, T b) { return holds(relation, left(a) <=> right(b)); });
}

/// LiteRT rounds both sides to multiples of 1/256, so values that are nearer than that can be
/// equal. Its arithmetic is undefined from a scale of 1 on, and there the real values are compared.
void compare_quantized(Relation relation, const EvalContext& context) {
  const Quantization& left = context.input(0).quantization;
  const Quantization& right = context.input(1).quantization;
  const bool rounds = std::max(left.scale(), right.scale()) < 1;
  const auto key_of = [rounds](const Quantization& quantization) {
    return [rounds, zero_point = quantization.zero_point(), scale = double{quantization.scale()},
            multiplier = FixedMultiplier::from(quantization.scale())](int32_t stored) {
      const int32_t steps = stored - zero_point;
      return rounds ? multiplier.apply(steps * 256) : steps * scale;
    };
  };
  visit_among<int8_t, uint8_t, int16_t>(context.input(0).dtype, [&]<typename T>(T) {
    compare<T>(relation, context, key_of(left), key_of(right));
  });
}

/// Calls `take(at, input, from)` with the source of each output element: first as if no condition
/// held, and then again where one does.
template <typename Take>
void for_each_choice(const Select& select, const EvalContext& context, const Take& take) {
  const Index& result = context.output().shape.extents();
  Index condition = context.input(0).shape.extents();
  while (select.by_rows && condition.rank() < result.rank()) condition.push_back(1);
  // One condition for a scalar may have a higher rank than the result.
  if (condition.rank() > result.rank()) condition = {};
  const auto dimensions = [&](size_t input) {
    return select.by_rows ? result : context.input(input).shape.extents();
  };
  for_each_broadcast(result, condition, dimensions(2),
                     [&](int64_t at, int64_t, int64_t from) { take(at, 2, from); });
  const auto* conditions = context.in<uint8_t>(0);
  for_each_broadcast(result, condition, dimensions(1),
                     [&](int64_t at, int64_t which, int64_t from) {
                       if (conditions[which] != 0) take(at, 1, from);
                     });
}

template <size_t kBytes>
void select_elements(const Select& select, const EvalContext& context) {
  using Element = std::array<std::byte, kBytes>;
  for_each_choice(select, context, [&](int64_t at, size_t input, int64_t from) {
    context.out<Element>()[at] = context.in<Element>(input)[from];
  });
}

bool selects_rows(const Shape& condition, const Shape& a, const Shape& b) {
  // Converters mix scalars with tensors of one element.
  if (condition.element_count() == 1 && a.element_count() == 1 && b.element_count() == 1) {
    return true;
  }
  const bool per_row = condition.rank() == 1 && a.rank() > 0 && condition[0] == a[0];
  return a == b && (condition == a || condition.rank() == 0 || per_row);
}

}  // namespace

std::string_view Compare::op_name() const noexcept {
  // clang-format off
  switch (relation) {
    case Relation::equal:         return "equal";
    case Relation::greater:       return "greater";
    case Relation::greater_equal: return "greater_equal";
    case Relation::less:          return "less";
    case Relation::less_equal:    return "less_equal";
    case Relation::not_equal:     return "not_equal";
  }
  // clang-format on
  return {};
}

void Compare::infer(InferContext& context) const {
  using enum DType;
  context.expect_operands(2);
  const TensorInfo& a = context.input(0);
  const TensorInfo& b = context.input(1);
  const auto is_comparable = [&](const TensorInfo& info) {
    return has_type(info, {float16, float32, float64, int8, uint8, int16, int32, int64, uint64},
                    {int8, uint8, int16}) ||
           (info.dtype == boolean && tests_equality(relation));
  };
  if (!is_comparable(a) || !is_comparable(b) || a.dtype != b.dtype ||
      a.is_quantized() != b.is_quantized() || context.output().dtype != boolean) {
    refuse_types(context);
  }
  context.output_shapes[0] = broadcast_or_fail(a.shape, b.shape);
}

Status Compare::evaluate(const EvalContext& context) const noexcept {
  const DType dtype = context.input(0).dtype;
  const auto by = [&]<typename T>(T, const auto& key) { compare<T>(relation, context, key, key); };
  // LiteRT orders int16 by the stored values, whatever the scales.
  if (context.input(0).is_quantized() && (dtype != DType::int16 || tests_equality(relation))) {
    compare_quantized(relation, context);
  } else if (dtype == DType::boolean) {
    by(uint8_t{}, [](uint8_t stored) { return stored != 0; });
  } else if (dtype == DType::float16) {
    by(Float16{}, [](Float16 half) { return static_cast<float>(half); });
  } else {
    visit_among<float, double, int8_t, uint8_t, int16_t, int32_t, int64_t, uint64_t>(
        dtype, [&](auto type) { by(type, [](auto value) { return value; }); });
  }
  return {};
}

void Select::list_attributes(Attributes& list) const { list.add("by_rows", by_rows); }

void Select::infer(InferContext& context) const {
  context.expect_operands(3);
  const DType dtype = context.output().dtype;
  if (context.input(0).dtype != DType::boolean || context.input(1).dtype != dtype ||
      context.input(2).dtype != dtype) {
    refuse_types(context);
  }
  // Stored values are copied, as in LiteRT, whose converter gives all three one scale.
  expect_no_channel_scales(context, 3);
  const Shape& condition = context.input(0).shape;
  const Shape& a = context.input(1).shape;
  const Shape& b = context.input(2).shape;
  if (by_rows && !selects_rows(condition, a, b)) {
    fail(ErrorCode::invalid_model, "a condition of shape {} cannot select between shapes {} and {}",
         to_string(condition), to_string(a), to_string(b));
  }
  context.output_shapes[0] = by_rows ? a : broadcast_or_fail(condition, broadcast_or_fail(a, b));
}

Status Select::evaluate(const EvalContext& context) const noexcept {
  visit_dtype(context.output().dtype,
              [&](auto type) { select_elements<sizeof(type)>(*this, context); });
  return {};
}

void Select::bound(const BoundContext& context) const {
  for_each_choice(*this, context, [&](int64_t at, size_t input, int64_t from) {
    context.output_errors[0][at] = static_cast<float>(context.input_error(input, from));
  });
}

void Bucketize::list_attributes(Attributes& list) const { list.add("boundaries", boundaries); }

void Bucketize::infer(InferContext& context) const {
  using enum DType;
  context.expect_operands(1);
  if (!has_type(context.input(0), {float32, float64, int32, int64}, {}) ||
      !has_type(context.output(), {int32}, {})) {
    refuse_types(context);
  }
  if (std::ranges::any_of(boundaries, [](float boundary) { return std::isnan(boundary); }) ||
      !std::ranges::is_sorted(boundaries)) {
    fail(ErrorCode::invalid_model, "its boundaries must be numbers in ascending order");
  }
  context.output_shapes[0] = context.input(0).shape;
}

Status Bucketize::evaluate(const EvalContext& context) const noexcept {
  visit_among<float, double, int32_t, int64_t>(context.input(0).dtype, [&]<typename T>(T) {
    using Real = std::common_type_t<T, float>;  // Integers are rounded to float32, as in LiteRT.
    for (int64_t at = 0; at < context.output().shape.element_count(); ++at) {
      const auto value = static_cast<Real>(context.in<T>(0)[at]);
      const auto above = std::upper_bound(boundaries.begin(), boundaries.end(), value);
      context.out<int32_t>()[at] = static_cast<int32_t>(above - boundaries.begin());
    }
  });
  return {};
}

}  // namespace ferrule::ops

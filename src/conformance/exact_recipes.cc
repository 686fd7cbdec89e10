#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "conformance/layers.h"
#include "conformance/recipes.h"
#include "ops/elementwise/compare.h"
#include "ops/quantization/convert.h"

namespace ferrule::conformance {
namespace {

/// Has the ends of the type's range, where kernels overflow, and small values that often tie.
Tensor edgy_values(Draft& d, DType dtype, const Shape& shape) {
  Tensor tensor = d.values({dtype, shape});
  visit_dtype(dtype, [&]<typename T>(T) {
    if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
      using Limits = std::numeric_limits<T>;
      for (T& value : tensor.mutable_values<T>()) {
        if (d.one_in(3)) value = static_cast<T>(d.integer(0, 2));
        if (d.one_in(20)) value = d.pick<T>({Limits::lowest(), Limits::max(), Limits::quiet_NaN()});
      }
    }
  });
  return tensor;
}

std::vector<TensorId> edgy_pair(Draft& d, DType dtype) {
  const Shape shape = elementwise_shape(d);
  std::vector<TensorId> pair = {d.input(edgy_values(d, dtype, shape))};
  pair.push_back(d.input_or_constant(edgy_values(d, dtype, broadcast_source(d, shape))));
  if (d.one_in(2)) std::swap(pair[0], pair[1]);
  return pair;
}

void select_any(Draft& d) {
  using enum DType;
  const DType dtype = d.pick({float32, float32, boolean, int16, int64});
  const Shape shape = elementwise_shape(d);
  const auto operand = [&](DType type) {
    return d.input(d.values({type, broadcast_source(d, shape)}));
  };
  d.add("select", ops::Select{}, {operand(boolean), operand(dtype), operand(dtype)}, {{dtype}});
}

void integer_arithmetic(Draft& d, ops::BinaryKind kind) {
  const DType dtype = d.pick({DType::int32, DType::int64});
  d.add("integers", ops::Binary{kind}, edgy_pair(d, dtype), {{dtype}});
}

void integer_division(Draft& d) {
  const Shape shape = d.any_shape(0, 4);
  const TensorId a = d.input(d.values({DType::int32, shape}));
  Tensor b = d.values({DType::int32, broadcast_source(d, shape)});
  std::ranges::replace(b.mutable_values<int32_t>(), 0, 7);
  binary(d, a, d.input_or_constant(std::move(b)),
         d.pick({ops::BinaryKind::div, ops::BinaryKind::floor_div}));
}

void integer_function(Draft& d) {
  const DType dtype = d.pick({DType::int32, DType::int64});
  d.add_alike("integers", ops::Unary{d.pick({ops::UnaryKind::abs, ops::UnaryKind::neg})},
              {d.input(edgy_values(d, dtype, elementwise_shape(d)))});
}

void logic(Draft& d) {
  const ops::Binary op{d.pick({ops::BinaryKind::logical_and, ops::BinaryKind::logical_or})};
  d.add_alike("not", ops::Unary{ops::UnaryKind::logical_not},
              {d.add_alike("logic", op, edgy_pair(d, DType::boolean))});
}

void compare_any(Draft& d, ops::Relation relation) {
  using enum DType;
  d.add("compare", ops::Compare{relation},
        edgy_pair(d, d.pick({float32, float32, int8, uint8, int32, int64})), {{boolean}});
}

/// Pairs of bytes that have no kernel of their own: comparisons across scales, and a product so
/// large that its multiplier wraps.
void byte_pairs(Draft& d) {
  const Shape shape = elementwise_shape(d);
  const std::vector pair = {d.input(shape), d.input(broadcast_source(d, shape))};
  d.add("compare", ops::Compare{d.pick({ops::Relation::less, ops::Relation::equal})}, pair,
        {{DType::boolean}});
  d.add("mul", ops::Binary{ops::BinaryKind::mul}, pair,
        {{d.dtype(), {}, Quantization::per_tensor(d.pick({1e-10F, 1e-35F}), 3)}});
}

void cast_to_each_type(Draft& d) {
  using enum DType;
  const auto types = {boolean, int8, uint8, int16, int32, int64, float32, float64};
  const TensorId x = d.input(edgy_values(d, d.pick(types), d.any_shape(0, 3)));
  for (const DType dtype : types) d.add("cast", ops::Convert{}, {x}, {{dtype}});
}

/// Powers of two and their neighbours, from below the subnormal halves to beyond any integer.
void cast_at_every_size(Draft& d) {
  const auto value = [&](const Index& /*index*/) {
    const double fraction = d.pick({0.0, 0x1p-11, 0x3p-11, -0x1p-12, -0x1p-24, d.real(0, 1)});
    const double size = std::ldexp(1 + fraction, d.integer(-27, d.one_in(2) ? 17 : 65));
    return d.one_in(2) ? size : -size;
  };
  const TensorId x = d.input(Tensor::generate<float>({d.integer(100, 300)}, value));
  for (const DType dtype : {DType::int32, DType::int64})
    d.add("cast", ops::Convert{}, {x}, {{dtype}});
  d.add("widen", ops::Convert{}, d.add("narrow", ops::Convert{}, {x}, {{DType::float16}}), {{}});
}

void through_int16(Draft& d) {
  const auto scale = d.pick({2.0F, static_cast<float>(d.real(1e-4, 2e-4))});
  const TensorInfo steps{DType::int16, {}, Quantization::per_tensor(scale, 0)};
  const ops::Convert quantize{ops::ConvertKind::quantize, d.one_in(2)};
  d.add("dequantize", ops::Convert{ops::ConvertKind::dequantize},
        d.add("quantize", quantize, {d.input(elementwise_shape(d))}, {steps}), {{}});
}

void reduce_integers(Draft& d) {
  using enum DType;
  using enum ops::ReduceKind;
  const ops::ReduceKind kind = d.pick({all, any, max, min, sum});
  DType dtype = kind == sum ? d.pick({int32, int64}) : d.pick({int8, uint8, int16, int32, int64});
  if (kind == all || kind == any) dtype = boolean;
  const Shape shape = d.any_shape(1, 4);
  Index axes{d.integer(0, shape.rank() - 1)};
  if (axes[0] > 0 && d.one_in(2)) axes.push_back(axes[0] - 1);
  d.add_alike("reduce", ops::Reduce{kind},
              {d.input(edgy_values(d, dtype, shape)), d.integers(axes)});
}

void arg_max(Draft& d) {
  const bool has_rows = d.one_in(2);
  const Shape shape = has_rows ? Shape{d.integer(1, 70), d.pick({2, 21, 256, 257, d.channels()})}
                               : d.any_shape(1, 4);
  const int axis = has_rows ? -1 : d.integer(-shape.rank(), shape.rank() - 1);
  d.add(fmt::format("arg max {}", axis), ops::ArgMax{d.one_in(2)},
        {d.input(shape), d.integers({axis})}, {{d.pick({DType::int32, DType::int64})}});
}

}  // namespace

std::vector<Recipe> exact_recipes() {
  using enum Numbers;
  using enum ops::BinaryKind;
  using enum ops::Relation;
  std::vector<Recipe> recipes = {
      {"select", {real, non_finite}, select_any},
      {"integer_division", {whole}, integer_division},
      {"integer_function", {whole}, integer_function},
      {"logic", {whole}, logic},
      {"byte_pairs", {int8, uint8}, byte_pairs},
      {"cast", {real, whole}, cast_to_each_type},
      {"cast_at_every_size", {real}, cast_at_every_size},
      {"through_int16", {real, whole, non_finite}, through_int16},
      {"reduce_integers", {real, whole}, reduce_integers},
      {"arg_max", {real, whole, non_finite, int8, uint8}, arg_max},
  };
  for (const auto kind : {add, sub, mul, maximum, minimum, bitwise_and, bitwise_or, bitwise_xor}) {
    recipes.push_back({fmt::format("integer_{}", ops::Binary{kind}.op_name()),
                       {whole},
                       [kind](Draft& d) { integer_arithmetic(d, kind); }});
  }
  for (const auto relation : {equal, not_equal, less, less_equal, greater, greater_equal}) {
    recipes.push_back({std::string(ops::Compare{relation}.op_name()), {real}, [relation](Draft& d) {
                         compare_any(d, relation);
                       }});
  }
  return recipes;
}

}  // namespace ferrule::conformance

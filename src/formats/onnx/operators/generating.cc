// Operators that make tensors from a few numbers.
#include <algorithm>
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/axes.h"
#include "formats/onnx/source.h"
#include "ops/movement/generate.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

Terms constant(Source& node) {
  Builder& builder = node.builder();
  for (const char* name : {"value", "sparse_value"}) {
    if (node.has(name)) return node.tensor(name, /*may_have_contents=*/true);
  }
  if (node.has("value_float")) return builder.scalar(node.real("value_float"), DType::float32);
  if (node.has("value_int")) return builder.integer(node.integer("value_int"));
  if (node.has("value_ints")) return builder.integers(node.integers("value_ints"));
  if (node.has("value_floats")) {
    const std::vector<float> values = node.reals("value_floats");
    return builder.constant(Tensor::from_values<float>({std::ssize(values)}, values));
  }
  node.expect_all_read();
  fail(ErrorCode::invalid_model, "it has no value");
}

Terms constant_of_shape(Source& node) {
  Builder& builder = node.builder();
  const Term value = node.tensor("value");
  return fill({node.input(0)}, value ? value : builder.scalar(0, DType::float32));
}

/// Each value is computed from its index, so that errors do not add up.
Terms range(Source& node) {
  const DType dtype = node.input(0).dtype();
  node.ignore("stash_type");
  const auto operand = [&](size_t i) {
    return cast(reshape(node.input(i), {}), is_float(dtype) ? DType::float64 : DType::int64);
  };
  const Term start = operand(0);
  const Term step = operand(2);
  const Term count = cast(maximum(-floor_div(start - operand(1), step), 0), DType::int64);
  return cast(cast(iota(count), start.dtype()) * step + start, dtype);
}

/// For each element of the last two axes, its column minus its row.
Term diagonal_numbers(Term x) {
  return iota(dimension(x, -1)) - unsqueeze(iota(dimension(x, -2)), {1});
}

Terms eye_like(Source& node) {
  const Term x = node.input(0);
  const Term on_diagonal = equal(diagonal_numbers(x), node.builder().integer(node.integer("k", 0)));
  return cast(on_diagonal, node.dtype("dtype", x.dtype()));
}

Terms triangle(Source& node) {
  const Term x = node.input(0);
  const Term given = node.optional_input(1);
  const Term limit = given ? reshape(given, {}) : node.builder().integer(0);
  const Term numbers = diagonal_numbers(x);
  return select(node.flag("upper", true) ? numbers >= limit : numbers <= limit, x, 0);
}

Terms one_hot(Source& node) {
  const Term depth = cast(reshape(node.input(1), {}), DType::int64);
  const Term values = node.input(2);
  Term indices = cast(node.input(0), DType::int64);
  if (node.opset() >= 11) indices = wrap_negative_indices(indices, depth);
  const PartialInfo info = PartialInfo::of_rank(values.dtype(), indices.rank() + 1);
  const auto axis =
      static_cast<int>(std::clamp<int64_t>(node.integer("axis", -1), INT32_MIN, INT32_MAX));
  return node.builder().add(ops::OneHot{axis},
                            {indices, depth, pick(values, 0, 1), pick(values, 0, 0)}, info);
}

/// Where each point of a grid lands under a batch of affine maps, in coordinates from -1 to 1.
Terms affine_grid(Source& node) {
  const Term theta = widen(node.input(0));
  const Term size = node.input(1);
  const int64_t count = list_length(size) - 2;
  if (count != 2 && count != 3) fail(ErrorCode::invalid_model, "its size lists {} axes", count + 2);
  const bool aligns_corners = node.flag("align_corners");
  const auto column = [&](int64_t i) {
    return unsqueeze(pick(theta, 2, i), axis_range(1, count + 1));
  };
  Term grid = column(count);
  for (int64_t i = 0; i < count; ++i) {  // From the last axis, which is x.
    const Term points = pick(size, 0, count + 1 - i);
    const Term steps = cast(iota(points) * 2 - (points - 1), theta.dtype());
    const Term span = cast(aligns_corners ? maximum(points - 1, 1) : points, theta.dtype());
    grid = grid + column(i) * unsqueeze(steps / span, axis_range(1, i + 2));
  }
  return cast(grid, node.input(0).dtype());
}

constexpr std::array kGeneratingOperators = {
    LoweringRule{"AffineGrid", affine_grid},
    LoweringRule{"Constant", constant},
    LoweringRule{"ConstantOfShape", constant_of_shape},
    LoweringRule{"EyeLike", eye_like},
    LoweringRule{"OneHot", one_hot},
    LoweringRule{"Range", range},
    LoweringRule{"Trilu", triangle},
};

}  // namespace

std::span<const LoweringRule> generating_operators() { return kGeneratingOperators; }

}  // namespace ferrule::onnx

#include "ops/movement/repeat.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "ops/core/broadcast.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

/// Fills the output with whole copies of the input. Their last axes correspond.
Status repeat_input(const EvalContext& context) noexcept {
  const TensorInfo& data = context.input(0);
  const Shape& output = context.output().shape;
  if (output.element_count() == 0) return {};
  std::array<movement::CopyAxis, movement::kMaxLoops> loops;
  int64_t to_stride = 1;
  int64_t from_stride = 1;
  for (int axis = output.rank() - 1, own = data.shape.rank() - 1; axis >= 0; --axis, --own) {
    const int64_t dimension = own < 0 ? 1 : data.shape[own];
    loops[2 * axis] = {output[axis] / dimension, to_stride * dimension, 0};
    loops[2 * axis + 1] = {dimension, to_stride, from_stride};
    to_stride *= output[axis];
    from_stride *= dimension;
  }
  movement::copy_strided(context.output_data[0], context.input_data[0], loops, data.dtype);
  return {};
}

}  // namespace

void Tile::infer(InferContext& context) const {
  context.expect_operands(2);
  movement::expect_same_type(context);
  Index dimensions = context.input(0).shape.extents();
  movement::expect_integers(context, 1, dimensions.rank());
  const Index copies(context.known_integers(1));
  for (int axis = 0; axis < dimensions.rank(); ++axis) {
    dimensions[axis] = movement::scaled_dimension(dimensions[axis], copies[axis]);
  }
  context.output_shapes[0] = Shape(dimensions);
}

Status Tile::evaluate(const EvalContext& context) const noexcept { return repeat_input(context); }

void BroadcastTo::infer(InferContext& context) const {
  context.expect_operands(2);
  movement::expect_same_type(context);
  const Shape& data = context.input(0).shape;
  const Shape target = movement::known_shape(context, 1);
  if (broadcast(data, target) != target) {
    fail(ErrorCode::invalid_model, "shape {} does not broadcast to {}", to_string(data),
         to_string(target));
  }
  context.output_shapes[0] = target;
}

Status BroadcastTo::evaluate(const EvalContext& context) const noexcept {
  return repeat_input(context);
}

void BroadcastShapes::infer(InferContext& context) const {
  context.expect_operands(2);
  const int a = movement::expect_axis_list(context, 0);
  const int b = movement::expect_axis_list(context, 1);
  movement::expect_same_type(context);
  if (context.input(1).dtype != context.input(0).dtype) {
    fail(ErrorCode::invalid_model, "its two shapes must have one type");
  }
  context.output_shapes[0] = Shape{std::max(a, b)};
}

Status BroadcastShapes::evaluate(const EvalContext& context) const noexcept {
  const int64_t rank = context.output().shape[0];
  for (int64_t axis = 0; axis < rank; ++axis) {
    const auto dimension = [&](size_t i) {
      const int64_t own = axis - rank + context.input(i).shape.element_count();
      return own < 0 ? 1 : context.integer(i, own);
    };
    const int64_t a = dimension(0);
    const int64_t b = dimension(1);
    if (a != b && a != 1 && b != 1)
      return {"a dimension does not broadcast with the other shape", b};
    movement::store_index(context, 0, axis, a == 1 ? b : a);
  }
  return {};
}

}  // namespace ferrule::ops

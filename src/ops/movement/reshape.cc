#include "ops/movement/reshape.h"

#include <algorithm>
#include <bitset>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

Status copy_input(const EvalContext& context) noexcept {
  movement::copy_bytes(context.output_data[0], context.input_data[0],
                       static_cast<int64_t>(context.input(0).byte_size()));
  return {};
}

/// `requested` with its -1, if any, replaced by the dimension that makes it hold all of `input`.
Shape fit_shape(const Index& requested, const Shape& input) {
  Index dimensions = requested;
  const auto open = static_cast<int>(std::ranges::find(dimensions, -1) - dimensions.begin());
  if (open < dimensions.rank()) dimensions[open] = 1;
  if (std::ranges::any_of(dimensions, [](int64_t dimension) { return dimension < 0; })) {
    fail(ErrorCode::invalid_model,
         "the new shape {} may hold one -1 and no other negative dimension", to_string(requested));
  }
  if (open < dimensions.rank()) {
    // Zeros on both sides cancel, so that an empty batch keeps the dimensions of a full one.
    const bool empty = Shape(dimensions).element_count() == 0;
    const auto size = [empty](const Index& shape) {
      int64_t product = 1;
      for (const int64_t dimension : shape)
        product *= empty ? std::max<int64_t>(dimension, 1) : dimension;
      return product;
    };
    dimensions[open] = size(input.extents()) / size(dimensions);
  }
  const Shape result(dimensions);
  if (result.element_count() != input.element_count()) {
    fail(ErrorCode::invalid_model, "the {} values of shape {} do not fit the new shape {}",
         input.element_count(), to_string(input), to_string(requested));
  }
  return result;
}

}  // namespace

void Reshape::list_attributes(Attributes& list) const { list.add("shape", shape); }

void Reshape::infer(InferContext& context) const {
  context.expect_operands(shape ? 1 : 2);
  movement::expect_same_type(context);
  const Index requested(shape ? *shape : context.known_integers(1));
  context.output_shapes[0] = fit_shape(requested, context.input(0).shape);
}

Status Reshape::evaluate(const EvalContext& context) const noexcept { return copy_input(context); }

void Squeeze::list_attributes(Attributes& list) const { list.add("axes", axes); }

void Squeeze::infer(InferContext& context) const {
  context.expect_operands(1);
  movement::expect_same_type(context);
  const Shape& input = context.input(0).shape;
  std::bitset<kMaxRank> listed;
  for (const int64_t given : axes) {
    const int axis = movement::checked_axis(given, input.rank());
    if (input[axis] != 1) {
      fail(ErrorCode::invalid_model,
           "axis {} has dimension {}, and only a dimension of 1 can be dropped", given,
           input[axis]);
    }
    listed[axis] = true;
  }
  Index dimensions;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool dropped = axes.empty() ? input[axis] == 1 : listed[axis];
    if (!dropped) dimensions.push_back(input[axis]);
  }
  context.output_shapes[0] = Shape(dimensions);
}

Status Squeeze::evaluate(const EvalContext& context) const noexcept { return copy_input(context); }

void ExpandDims::infer(InferContext& context) const {
  context.expect_operands(2);
  movement::expect_same_type(context);
  movement::expect_integers(context, 1, 1);
  const Shape& input = context.input(0).shape;
  const int axis = movement::checked_axis(context.known_integers(1)[0], input.rank() + 1);
  context.output_shapes[0] = movement::with_axis(input, axis, 1);
}

Status ExpandDims::evaluate(const EvalContext& context) const noexcept {
  return copy_input(context);
}

void Bitcast::infer(InferContext& context) const {
  context.expect_operands(1);
  const TensorInfo& input = context.input(0);
  const DType dtype = context.output().dtype;
  if (dtype == DType::boolean && input.dtype != dtype) {
    fail(ErrorCode::unsupported, "its output is bool, which most bytes are not");
  }
  const auto from = static_cast<int64_t>(dtype_size(input.dtype));
  const auto to = static_cast<int64_t>(dtype_size(dtype));
  const int rank = input.shape.rank();
  if (to <= from) {
    context.output_shapes[0] =
        to == from ? input.shape : movement::with_axis(input.shape, rank, from / to);
    return;
  }
  if (input.shape.back() != to / from) {
    fail(ErrorCode::invalid_model, "one {} needs a last axis of dimension {}", to_string(dtype),
         to / from);
  }
  context.output_shapes[0] = movement::without_axis(input.shape, rank - 1);
}

Status Bitcast::evaluate(const EvalContext& context) const noexcept { return copy_input(context); }

void ShapeOf::list_attributes(Attributes& list) const { list.add("rank_only", rank_only); }

void ShapeOf::infer(InferContext& context) const {
  context.expect_operands(1);
  const DType dtype = context.output().dtype;
  if (dtype != DType::int32 && dtype != DType::int64) {
    fail(ErrorCode::invalid_model, "its output is {} and must be int32 or int64", to_string(dtype));
  }
  if (rank_only) {
    context.output_shapes[0] = Shape{};
    return;
  }
  const Shape& input = context.input(0).shape;
  for (const int64_t dimension : input) movement::expect_index_output(context, 0, dimension);
  context.output_shapes[0] = Shape{input.rank()};
}

Status ShapeOf::evaluate(const EvalContext& context) const noexcept {
  const Shape& input = context.input(0).shape;
  for (int i = 0; i < context.output().shape.element_count(); ++i) {
    movement::store_index(context, 0, i, rank_only ? input.rank() : input[i]);
  }
  return {};
}

}  // namespace ferrule::ops

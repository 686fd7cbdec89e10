#include "ops/movement/by_element.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "ops/core/any_float.h"
#include "ops/core/attributes.h"
#include "ops/core/broadcast.h"
#include "ops/core/numeric_types.h"
#include "ops/core/op.h"
#include "ops/movement/common.h"
#include "ops/reduction/reduce_group.h"

namespace ferrule::ops {
namespace {

constexpr size_t kIndices = 1;
constexpr size_t kUpdates = 2;

/// Counts `index` from the front, and says whether it is then within the dimension.
bool wrap_index(int64_t& index, int64_t dimension) noexcept {
  if (index < -dimension || index >= dimension) return false;
  if (index < 0) index += dimension;
  return true;
}

Status bad_index(int64_t index) noexcept { return {kBadElementIndex, index}; }

void check_element_indices(const Operands& operands, int given_axis) {
  const Shape& data = operands.input(0).shape;
  const Shape& indices = operands.input(kIndices).shape;
  const int axis = movement::checked_axis(given_axis, data.rank());
  bool fits = indices.rank() == data.rank();
  for (int i = 0; fits && i < data.rank(); ++i) fits = i == axis || indices[i] <= data[i];
  if (!fits) {
    fail(ErrorCode::invalid_model, "indices of shape {} do not fit data of shape {}",
         to_string(indices), to_string(data));
  }
}

/// Calls `visit(at, place)` for each index, with the position in the data that it addresses.
template <typename Visitor>
Status for_each_element(const EvalContext& context, int given_axis, const Visitor& visit) noexcept {
  const Shape& data = context.input(0).shape;
  const Shape& indices = context.input(kIndices).shape;
  const auto axis = static_cast<int>(movement::wrap_axis(given_axis, data.rank()));
  Index strides = data.strides();
  const int64_t step = std::exchange(strides[axis], 0);
  Status status;
  for_each_offset(indices.extents(), indices.strides(), strides, [&](int64_t at, int64_t origin) {
    int64_t index = context.integer(kIndices, at);
    if (wrap_index(index, data[axis])) {
      visit(at, origin + index * step);
    } else {
      status = bad_index(index);
    }
  });
  return status;
}

/// Calls `visit(at, place)` for each element of the updates, with its target position in the data.
template <typename Visitor>
Status for_each_update(const Scatter& scatter, const EvalContext& context,
                       const Visitor& visit) noexcept {
  if (scatter.axis) return for_each_element(context, *scatter.axis, visit);
  const Shape& data = context.input(0).shape;
  const auto depth = static_cast<int>(context.input(kIndices).shape.back());
  const int64_t block = data.product(depth, data.rank());
  const int64_t count = context.input(kUpdates).shape.element_count();
  for (int64_t first = 0; first < count; first += block) {
    int64_t place = 0;
    for (int axis = 0; axis < depth; ++axis) {
      int64_t index = context.integer(kIndices, first / block * depth + axis);
      if (!wrap_index(index, data[axis])) return bad_index(index);
      place = place * data[axis] + index;
    }
    for (int64_t i = 0; i < block; ++i) visit(first + i, place * block + i);
  }
  return {};
}

template <typename T>
T merged(Merge merge, T a, T b) noexcept {
  if (merge == Merge::max) return larger(a, b);
  if (merge == Merge::min) return smaller(a, b);
  const auto x = static_cast<Accumulator<T>>(a);
  const auto y = static_cast<Accumulator<T>>(b);
  return static_cast<T>(merge == Merge::add ? x + y : x * y);
}

Shape slice_updates_shape(const Shape& data, const Shape& indices) {
  if (indices.rank() == 0 || indices.back() > data.rank()) {
    fail(ErrorCode::invalid_model,
         "the indices need a last axis whose dimension is at most the data's rank, {}",
         data.rank());
  }
  Index dimensions = movement::without_axis(indices, indices.rank() - 1).extents();
  for (auto i = static_cast<int>(indices.back()); i < data.rank(); ++i)
    dimensions.push_back(data[i]);
  return Shape(dimensions);
}

std::string_view enumerator_name(Merge value) noexcept {
  // clang-format off
  switch (value) {
    case Merge::replace: return "replace";
    case Merge::add:     return "add";
    case Merge::mul:     return "mul";
    case Merge::max:     return "max";
    case Merge::min:     return "min";
  }
  // clang-format on
  return {};
}

}  // namespace

void GatherElements::list_attributes(Attributes& list) const { list.add("axis", axis); }

void GatherElements::infer(InferContext& context) const {
  context.expect_operands(2);
  movement::expect_same_type(context);
  movement::expect_index_type(context, kIndices);
  check_element_indices(context, axis);
  context.output_shapes[0] = context.input(kIndices).shape;
}

Status GatherElements::evaluate(const EvalContext& context) const noexcept {
  const auto size = static_cast<int64_t>(dtype_size(context.output().dtype));
  return for_each_element(context, axis, [&](int64_t at, int64_t place) {
    movement::copy_bytes(context.output_data[0] + at * size, context.input_data[0] + place * size,
                         size);
  });
}

void Scatter::list_attributes(Attributes& list) const {
  list.add("axis", axis);
  list.add("merge", enumerator_name(merge));
}

void Scatter::infer(InferContext& context) const {
  using enum DType;
  context.expect_operands(3);
  movement::expect_same_type(context);
  movement::expect_index_type(context, kIndices);
  const TensorInfo& data = context.input(0);
  if (merge != Merge::replace) expect_one_type(context, 1, {float32, float64, int32, int64});
  if (axis) check_element_indices(context, *axis);
  const Shape& indices = context.input(kIndices).shape;
  const TensorInfo wanted{data.dtype, axis ? indices : slice_updates_shape(data.shape, indices)};
  const TensorInfo& updates = context.input(kUpdates);
  if (updates.dtype != wanted.dtype || updates.shape != wanted.shape) {
    fail(ErrorCode::invalid_model, "its updates are {} and must be {}", to_string(updates),
         to_string(wanted));
  }
  context.output_shapes[0] = data.shape;
}

Status Scatter::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& output = context.output();
  movement::copy_bytes(context.output_data[0], context.input_data[0],
                       static_cast<int64_t>(output.byte_size()));
  if (merge == Merge::replace) {
    const auto size = static_cast<int64_t>(dtype_size(output.dtype));
    return for_each_update(*this, context, [&](int64_t at, int64_t place) {
      movement::copy_bytes(context.output_data[0] + place * size,
                           context.input_data[kUpdates] + at * size, size);
    });
  }
  Status status;
  visit_among<float, double, int32_t, int64_t>(output.dtype, [&]<typename T>(T) {
    status = for_each_update(*this, context, [&](int64_t at, int64_t place) {
      context.out<T>()[place] = merged(merge, context.out<T>()[place], context.in<T>(kUpdates)[at]);
    });
  });
  return status;
}

void Scatter::bound(const BoundContext& context) const {
  if (merge != Merge::add && merge != Merge::mul) return pass_on_largest_error(context);
  const DType dtype = context.output().dtype;
  float* errors = context.output_errors[0];
  // No order of the merges has a partial result larger than the same merges of the magnitudes give.
  std::vector<double> sizes(static_cast<size_t>(context.output().shape.element_count()));
  for (int64_t at = 0; at < std::ssize(sizes); ++at) {
    sizes[at] = std::abs(float_at(dtype, context.input_data[0], at));
    errors[at] = static_cast<float>(context.input_error(0, at));
  }
  const auto update = [&](int64_t at) {
    return std::abs(float_at(dtype, context.input_data[kUpdates], at));
  };
  if (merge == Merge::add) {
    (void)for_each_update(*this, context,
                          [&](int64_t at, int64_t place) { sizes[place] += update(at); });
  }
  (void)for_each_update(*this, context, [&](int64_t at, int64_t place) {
    double inherited = errors[place] + context.input_error(kUpdates, at);
    if (merge == Merge::mul) {
      inherited =
          product_error(sizes[place], errors[place], update(at), context.input_error(kUpdates, at));
      sizes[place] *= update(at);
    }
    errors[place] = rounded_bound(sizes[place], inherited, kRoundingError);
  });
}

}  // namespace ferrule::ops

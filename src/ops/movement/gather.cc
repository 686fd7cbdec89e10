#include "ops/movement/gather.h"

#include <algorithm>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

void check_operands(const InferContext& context) {
  context.expect_operands(2);
  movement::expect_same_type(context);
  const DType dtype = context.input(1).dtype;
  if (dtype != DType::int16 && dtype != DType::int32 && dtype != DType::int64) {
    fail(ErrorCode::invalid_model, "its indices are {} and must be int16, int32 or int64",
         to_string(dtype));
  }
}

int64_t index_at(const EvalContext& context, int64_t position) noexcept {
  return context.input(1).dtype == DType::int16 ? context.in<int16_t>(1)[position]
                                                : context.integer(1, position);
}

/// The size of what one index picks: all of the axes from `first_axis` on.
int64_t block_bytes(const TensorInfo& data, int first_axis) noexcept {
  return data.shape.product(first_axis, data.shape.rank()) *
         static_cast<int64_t>(dtype_size(data.dtype));
}

}  // namespace

void Gather::list_attributes(Attributes& list) const {
  list.add("axis", axis);
  list.add("batch_dims", batch_dims);
}

void Gather::infer(InferContext& context) const {
  check_operands(context);
  const Shape& data = context.input(0).shape;
  const Shape& indices = context.input(1).shape;
  const int gathered = movement::checked_axis(axis, data.rank());
  const int64_t batch_axes = movement::wrap_axis(batch_dims, indices.rank());
  if (batch_axes < 0 || batch_axes > std::min(gathered, indices.rank()) ||
      !std::equal(data.begin(), data.begin() + batch_axes, indices.begin())) {
    fail(ErrorCode::invalid_model,
         "the data and the indices do not share {} batch axes before axis {}", batch_dims, axis);
  }
  Index dimensions;
  for (int i = 0; i < gathered; ++i) dimensions.push_back(data[i]);
  for (auto i = static_cast<int>(batch_axes); i < indices.rank(); ++i)
    dimensions.push_back(indices[i]);
  for (int i = gathered + 1; i < data.rank(); ++i) dimensions.push_back(data[i]);
  context.output_shapes[0] = Shape(dimensions);
}

Status Gather::evaluate(const EvalContext& context) const noexcept {
  if (context.output().shape.element_count() == 0) return {};
  const Shape& data = context.input(0).shape;
  const Shape& indices = context.input(1).shape;
  const auto gathered = static_cast<int>(movement::wrap_axis(axis, data.rank()));
  const auto batch_axes = static_cast<int>(movement::wrap_axis(batch_dims, indices.rank()));
  const int64_t rows = data.product(0, gathered);
  const int64_t rows_per_batch = data.product(batch_axes, gathered);
  const int64_t picks = indices.product(batch_axes, indices.rank());
  const int64_t dimension = data[gathered];
  const int64_t block = block_bytes(context.input(0), gathered + 1);

  std::byte* to = context.output_data[0];
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first_pick = row / rows_per_batch * picks;
    for (int64_t pick = 0; pick < picks; ++pick, to += block) {
      const int64_t index = index_at(context, first_pick + pick);
      if (index < 0 || index >= dimension) return {kBadIndex, index};
      movement::copy_bytes(to, context.input_data[0] + (row * dimension + index) * block, block);
    }
  }
  return {};
}

void GatherNd::infer(InferContext& context) const {
  check_operands(context);
  const Shape& data = context.input(0).shape;
  const Shape& indices = context.input(1).shape;
  if (indices.rank() == 0 || indices.back() > data.rank()) {
    fail(ErrorCode::invalid_model,
         "the indices need a last axis whose dimension is at most the data's rank, {}",
         data.rank());
  }
  Index dimensions = movement::without_axis(indices, indices.rank() - 1).extents();
  for (auto i = static_cast<int>(indices.back()); i < data.rank(); ++i)
    dimensions.push_back(data[i]);
  context.output_shapes[0] = Shape(dimensions);
}

Status GatherNd::evaluate(const EvalContext& context) const noexcept {
  if (context.output().shape.element_count() == 0) return {};
  const Shape& data = context.input(0).shape;
  const Shape& indices = context.input(1).shape;
  const auto depth = static_cast<int>(indices.back());
  const int64_t picks = indices.product(0, indices.rank() - 1);
  const int64_t block = block_bytes(context.input(0), depth);
  for (int64_t pick = 0; pick < picks; ++pick) {
    int64_t position = 0;
    for (int axis = 0; axis < depth; ++axis) {
      const int64_t index = index_at(context, pick * depth + axis);
      if (index < 0 || index >= data[axis]) return {kBadIndex, index};
      position = position * data[axis] + index;
    }
    movement::copy_bytes(context.output_data[0] + pick * block,
                         context.input_data[0] + position * block, block);
  }
  return {};
}

void TableLookup::infer(InferContext& context) const {
  context.expect_operands(3, 0, 2);
  const TensorInfo& wanted = context.input(0);
  const TensorInfo& keys = context.input(1);
  const TensorInfo& rows = context.input(2);
  const auto lists_keys = [](const TensorInfo& info) {
    return info.dtype == DType::int32 && info.shape.rank() == 1;
  };
  if (!lists_keys(wanted) || !lists_keys(keys) || rows.shape.rank() == 0 ||
      rows.shape[0] != keys.shape[0]) {
    fail(ErrorCode::invalid_model,
         "it takes two lists of int32 keys, and a row for each of the second");
  }
  if (context.output(0).dtype != rows.dtype || context.output(1).dtype != DType::uint8) {
    fail(ErrorCode::invalid_model, "its outputs must be {} and uint8", to_string(rows.dtype));
  }
  Index dimensions = rows.shape.extents();
  dimensions[0] = wanted.shape[0];
  context.output_shapes[0] = Shape(dimensions);
  context.output_shapes[1] = wanted.shape;
}

Status TableLookup::evaluate(const EvalContext& context) const noexcept {
  movement::clear_output(context);
  const std::span keys(context.in<int32_t>(1), static_cast<size_t>(context.input(1).shape[0]));
  const int64_t block = block_bytes(context.input(2), 1);
  for (int64_t i = 0; i < context.input(0).shape[0]; ++i) {
    const int32_t wanted = context.in<int32_t>(0)[i];
    const auto found = std::ranges::lower_bound(keys, wanted);
    const bool hit = found != keys.end() && *found == wanted;
    context.out<uint8_t>(1)[i] = hit ? 1 : 0;
    if (!hit) continue;
    movement::copy_bytes(context.output_data[0] + i * block,
                         context.input_data[2] + (found - keys.begin()) * block, block);
  }
  return {};
}

}  // namespace ferrule::ops

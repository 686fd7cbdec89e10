#include "ops/movement/scatter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/fail.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

using movement::CopyAxis;

/// Input 0 holds `count` indices of `depth` entries each. Calls `visit(i, position)` for each, with
/// the place that it addresses among the output's first `depth` axes.
template <typename Visitor>
Status for_each_target(const EvalContext& context, int64_t count, int depth, const Visitor& visit) {
  const Shape& output = context.output().shape;
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = 0;
    for (int axis = 0; axis < depth; ++axis) {
      const int64_t index = context.integer(0, i * depth + axis);
      if (index < 0 || index >= output[axis]) {
        return {"an index is outside the axis that it scatters to", index};
      }
      position = position * output[axis] + index;
    }
    visit(i, position);
  }
  return {};
}

/// Calls `visit(to, from)` with the positions in the output and in the slices of each term.
template <typename Visitor>
Status for_each_term(const EvalContext& context, const Visitor& visit) {
  if (context.input(1).shape.element_count() == 0) return {};
  const Shape& indices = context.input(0).shape;
  const Shape& output = context.output().shape;
  const auto depth = static_cast<int>(indices.back());
  const int64_t length = output.product(depth, output.rank());
  return for_each_target(context, indices.product(0, indices.rank() - 1), depth,
                         [&](int64_t i, int64_t position) {
                           for (int64_t k = 0; k < length; ++k)
                             visit(position * length + k, i * length + k);
                         });
}

/// An unsigned T also serves the signed type of its width, and wraps round as that would.
template <typename T>
Status add_slices(const EvalContext& context) noexcept {
  T* sums = context.out<T>();
  const T* terms = context.in<T>(1);
  return for_each_term(context, [&](int64_t to, int64_t from) {
    sums[to] = static_cast<T>(sums[to] + terms[from]);
  });
}

int64_t sparse_count(const Shape& indices) noexcept { return indices.rank() == 0 ? 1 : indices[0]; }

void expect_second_like_first(const Operands& operands) {
  movement::expect_same_type(operands);
  if (operands.input(1).dtype != operands.input(0).dtype) {
    fail(ErrorCode::invalid_model, "inputs 0 and 1 must have one type");
  }
}

void copy_first_input(const EvalContext& context) noexcept {
  if (context.output_data[0] == context.input_data[0]) return;
  movement::copy_bytes(context.output_data[0], context.input_data[0],
                       static_cast<int64_t>(context.output().byte_size()));
}

/// Copies each row of input `i` to the diagonal of one of the output's matrices.
void write_diagonals(const EvalContext& context, size_t i) noexcept {
  const Shape& output = context.output().shape;
  const int64_t length = context.input(i).shape.back();
  const int batch_axes = output.rank() - 2;
  const std::array loops = {
      CopyAxis{output.product(0, batch_axes), output.product(batch_axes, output.rank()), length},
      CopyAxis{length, output.back() + 1, 1}};
  movement::copy_strided(context.output_data[0], context.input_data[i], loops,
                         context.output().dtype);
}

}  // namespace

void ScatterNd::infer(InferContext& context) const {
  context.expect_operands(3);
  movement::expect_index_type(context, 0);
  const DType dtype = context.input(1).dtype;
  if (context.output().dtype != dtype || dtype == DType::complex64 ||
      (is_float(dtype) && dtype != DType::float32)) {
    refuse_types(context);
  }
  const Shape& indices = context.input(0).shape;
  const int rank = movement::expect_axis_list(context, 2);
  if (indices.rank() == 0 || indices.back() > rank) {
    fail(ErrorCode::invalid_model,
         "the indices need a last axis whose dimension is at most the output's rank, {}", rank);
  }
  const Shape output = movement::known_shape(context, 2);
  Index slices = movement::without_axis(indices, indices.rank() - 1).extents();
  for (auto axis = static_cast<int>(indices.back()); axis < rank; ++axis) {
    slices.push_back(output[axis]);
  }
  if (context.input(1).shape.extents() != slices) {
    fail(ErrorCode::invalid_model, "an output of shape {} needs updates of shape {}",
         to_string(output), to_string(slices));
  }
  context.output_shapes[0] = output;
}

Status ScatterNd::evaluate(const EvalContext& context) const noexcept {
  movement::clear_output(context);
  const DType dtype = context.output().dtype;
  if (dtype == DType::float32) return add_slices<float>(context);
  if (dtype == DType::boolean) return add_slices<bool>(context);
  // clang-format off
  switch (dtype_size(dtype)) {
    case 1:  return add_slices<uint8_t>(context);
    case 2:  return add_slices<uint16_t>(context);
    case 4:  return add_slices<uint32_t>(context);
    default: return add_slices<uint64_t>(context);
  }
  // clang-format on
}

void ScatterNd::bound(const BoundContext& context) const {
  struct Sum {
    int64_t terms = 0;
    double magnitude = 0;
    double inherited = 0;
  };
  std::vector<Sum> sums(context.output().shape.element_count());
  // evaluate() has accepted the indices.
  static_cast<void>(for_each_term(context, [&](int64_t to, int64_t from) {
    ++sums[to].terms;
    sums[to].magnitude += std::abs(context.in<float>(1)[from]);
    sums[to].inherited += context.input_error(1, from);
  }));
  std::ranges::transform(sums, context.output_errors[0], [&](const Sum& sum) {
    if (sum.terms < 2) return stored_bound(sum.inherited);
    // Twice, since the reference too sums in float32.
    return rounded_bound(sum.magnitude, sum.inherited, 2 * context.sum_error(sum.terms));
  });
}

void SparseToDense::infer(InferContext& context) const {
  context.expect_operands(4);
  movement::expect_index_type(context, 0);
  movement::expect_one_value(context, 3, context.output().dtype);
  const Shape& indices = context.input(0).shape;
  const int rank = movement::expect_axis_list(context, 1);
  if (rank == 0 || indices.rank() > 2 || (indices.rank() == 2 ? indices[1] : 1) != rank) {
    fail(ErrorCode::invalid_model, "indices of shape {} cannot address an output of rank {}",
         to_string(indices), rank);
  }
  const TensorInfo& values = context.input(2);
  if (values.dtype != context.output().dtype ||
      (values.shape.rank() != 0 && values.shape != Shape{sparse_count(indices)})) {
    fail(ErrorCode::invalid_model, "its values must be a {} scalar, or a list of {}",
         to_string(context.output().dtype), sparse_count(indices));
  }
  context.output_shapes[0] = movement::known_shape(context, 1);
}

Status SparseToDense::evaluate(const EvalContext& context) const noexcept {
  movement::fill_output(context, context.input_data[3]);
  const auto size = static_cast<int64_t>(dtype_size(context.output().dtype));
  const int64_t step = context.input(2).shape.rank() == 0 ? 0 : size;
  return for_each_target(context, sparse_count(context.input(0).shape),
                         context.output().shape.rank(), [&](int64_t i, int64_t position) {
                           movement::copy_bytes(context.output_data[0] + position * size,
                                                context.input_data[2] + i * step, size);
                         });
}

void UpdateSlice::infer(InferContext& context) const {
  context.expect_operands(3);
  expect_second_like_first(context);
  const Shape& data = context.input(0).shape;
  const Shape& patch = context.input(1).shape;
  movement::expect_integers(context, 2, data.rank());
  if (!std::ranges::equal(patch, data, std::ranges::less_equal{})) {
    fail(ErrorCode::invalid_model, "an update of shape {} does not fit into shape {}",
         to_string(patch), to_string(data));
  }
  context.output_shapes[0] = data;
}

Status UpdateSlice::evaluate(const EvalContext& context) const noexcept {
  copy_first_input(context);
  const TensorInfo& data = context.input(0);
  const Shape& patch = context.input(1).shape;
  if (patch.element_count() == 0) return {};
  const Index to_strides = data.shape.strides();
  const Index from_strides = patch.strides();
  std::array<CopyAxis, kMaxRank> loops;
  int64_t corner = 0;
  for (int axis = 0; axis < patch.rank(); ++axis) {
    loops[axis] = {patch[axis], to_strides[axis], from_strides[axis]};
    corner += std::clamp<int64_t>(context.integer(2, axis), 0, data.shape[axis] - patch[axis]) *
              to_strides[axis];
  }
  movement::copy_strided(movement::element_at(context.output_data[0], corner, data.dtype),
                         context.input_data[1], loops, data.dtype);
  return {};
}

void Diagonal::infer(InferContext& context) const {
  context.expect_operands(1);
  movement::expect_same_type(context);
  const Shape& rows = context.input(0).shape;
  if (rows.rank() == 0) fail(ErrorCode::invalid_model, "a scalar cannot be a diagonal");
  context.output_shapes[0] = movement::with_axis(rows, rows.rank(), rows.back());
}

Status Diagonal::evaluate(const EvalContext& context) const noexcept {
  movement::clear_output(context);
  write_diagonals(context, 0);
  return {};
}

void SetDiagonal::infer(InferContext& context) const {
  context.expect_operands(2);
  expect_second_like_first(context);
  const Shape& matrices = context.input(0).shape;
  const int row_axis = matrices.rank() - 2;
  if (row_axis < 0) fail(ErrorCode::invalid_model, "input 0 needs at least two axes");
  Index diagonals = movement::without_axis(matrices, row_axis).extents();
  diagonals[row_axis] = std::min(matrices[row_axis], matrices.back());
  if (context.input(1).shape.extents() != diagonals) {
    fail(ErrorCode::invalid_model, "its diagonals must have shape {}", to_string(diagonals));
  }
  context.output_shapes[0] = matrices;
}

Status SetDiagonal::evaluate(const EvalContext& context) const noexcept {
  copy_first_input(context);
  write_diagonals(context, 1);
  return {};
}

}  // namespace ferrule::ops

#include "ops/linear/determinant.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "ops/core/numeric_types.h"
#include "ops/core/op.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

/// By Gaussian elimination with partial pivoting, which overwrites the matrix.
double eliminate(double* matrix, int64_t side) noexcept {
  double product = 1;
  for (int64_t k = 0; k < side; ++k) {
    double* const top = matrix + k * side;
    double* pivot = top;
    for (double* row = top; row < matrix + side * side; row += side) {
      if (std::abs(row[k]) > std::abs(pivot[k]) || std::isnan(row[k])) pivot = row;
    }
    if (pivot != top) std::swap_ranges(top, top + side, pivot);
    product *= pivot == top ? top[k] : -top[k];
    for (double* row = top + side; top[k] != 0 && row < matrix + side * side; row += side) {
      const double factor = row[k] / top[k];
      for (int64_t i = k + 1; i < side; ++i) row[i] -= factor * top[i];
    }
  }
  return product;
}

}  // namespace

void Determinant::infer(InferContext& context) const {
  context.expect_operands(1);
  expect_one_type(context, 1, {DType::float64});
  const Shape& shape = context.input(0).shape;
  const int rank = shape.rank();
  if (rank < 2 || shape[rank - 2] != shape.back()) {
    fail(ErrorCode::invalid_model, "{} does not hold square matrices", to_string(shape));
  }
  context.output_shapes[0] =
      movement::without_axis(movement::without_axis(shape, rank - 1), rank - 2);
}

int64_t Determinant::macs(const Operands& operands) const {
  return operands.input(0).shape.element_count() * operands.input(0).shape.back() / 3;
}

size_t Determinant::scratch_bytes(const Operands& operands) const {
  const int64_t count = operands.output().shape.element_count();
  return count == 0 ? 0 : operands.input(0).byte_size() / static_cast<size_t>(count);
}

Status Determinant::evaluate(const EvalContext& context) const noexcept {
  const int64_t side = context.input(0).shape.back();
  auto* const matrix = reinterpret_cast<double*>(context.scratch);
  for (int64_t i = 0; i < context.output().shape.element_count(); ++i) {
    std::copy_n(context.in<double>(0) + i * side * side, side * side, matrix);
    context.out<double>()[i] = eliminate(matrix, side);
  }
  return {};
}

void Determinant::bound(const BoundContext& context) const { bound_choices(context); }

}  // namespace ferrule::ops

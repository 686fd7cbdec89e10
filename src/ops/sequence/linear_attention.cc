#include "ops/sequence/linear_attention.h"

#include <array>
#include <limits>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/numeric_types.h"
#include "ops/sequence/step_arithmetic.h"

namespace ferrule::ops {
namespace {

/// The columns of a head's matrix are independent, so each goes through all the time steps alone.
template <typename Arithmetic>
void attend(const EvalContext& context, const Arithmetic& math,
            std::span<typename Arithmetic::Value> column) noexcept {
  using Op = LinearAttention;
  const Shape& output = context.output().shape;
  const int64_t steps = output[1];
  const int64_t heads = output[2];
  const int64_t width = output[4];
  const int64_t depth = std::ssize(column);
  for (int64_t task = 0; task < output[0] * heads * width; ++task) {
    const int64_t matrix = task / width;
    const int64_t j = task % width;
    const auto for_each = [&](int64_t row, const auto& visit) {
      int64_t at = row * depth;
      for (auto& value : column) visit(at++, value);
    };
    for_each(matrix, [&](int64_t at, auto& s) { s = math.load(Op::kState, at * width + j); });
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t row = (matrix / heads * steps + step) * heads + matrix % heads;
      if (context.has_input(Op::kDecay)) {
        for_each(row, [&](int64_t at, auto& s) { s = s * math.load(Op::kDecay, at); });
      }
      auto update = math.load(Op::kValues, row * width + j);
      if (context.has_input(Op::kRate)) {
        update = math.load(Op::kRate, row) * (update - math.dot(Op::kKeys, row * depth, column));
      }
      for_each(row, [&](int64_t at, auto& s) { s = s + math.load(Op::kKeys, at) * update; });
      for (int64_t query = row * output[3]; query < (row + 1) * output[3]; ++query) {
        math.store(0, query * width + j, math.dot(Op::kQueries, query * depth, column));
      }
      if (context.output_count() == 3) {
        for_each(row, [&](int64_t at, auto& s) { math.store(2, at * width + j, s); });
      }
    }
    for_each(matrix, [&](int64_t at, auto& s) { math.store(1, at * width + j, s); });
  }
}

size_t depth_of(const Operands& operands) noexcept {
  return static_cast<size_t>(operands.input(LinearAttention::kKeys).shape.back());
}

}  // namespace

void LinearAttention::infer(InferContext& context) const {
  context.expect_operands(4, 2, context.output_count() == 3 ? 3 : 2);
  expect_one_type(context, 4, {DType::float32});
  const Shape& q = context.input(kQueries).shape;
  const Shape& v = context.input(kValues).shape;
  if (q.rank() != 5 || v.rank() != 4 || q[4] == 0 || q[4] > 1 << 20) {
    fail(ErrorCode::invalid_model, "its queries {} and values {} are not split into heads",
         to_string(q), to_string(v));
  }
  const Shape keys{q[0], q[1], q[2], q[4]};
  const Shape state{q[0], q[2], q[4], v[3]};
  const std::array wanted = {q,     keys, Shape{q[0], q[1], q[2], v[3]},
                             state, keys, Shape{q[0], q[1], q[2]}};
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!context.has_input(i)) continue;
    if (context.input(i).dtype != DType::float32) refuse_types(context);
    if (context.input(i).shape != wanted[i]) {
      fail(ErrorCode::invalid_model, "an operand of shape {} must be {} to fit its queries",
           to_string(context.input(i).shape), to_string(wanted[i]));
    }
  }
  context.output_shapes[0] = {q[0], q[1], q[2], q[3], v[3]};
  context.output_shapes[1] = state;
  if (context.output_count() == 3) context.output_shapes[2] = {q[0], q[1], q[2], q[4], v[3]};
}

Status LinearAttention::evaluate(const EvalContext& context) const noexcept {
  attend(context, FloatArithmetic(context, InputRange::symmetric, nullptr),
         {reinterpret_cast<float*>(context.scratch), depth_of(context)});
  return {};
}

void LinearAttention::bound(const BoundContext& context) const {
  std::vector<Estimate> column(depth_of(context));
  attend(context, ErrorArithmetic(context, InputRange::symmetric, std::ssize(column)), column);
}

int64_t LinearAttention::macs(const Operands& operands) const {
  const int64_t per_column = operands.input(kQueries).shape.element_count() +
                             2 * operands.input(kKeys).shape.element_count();
  return checked_multiply(per_column, operands.input(kValues).shape.back())
      .value_or(std::numeric_limits<int64_t>::max());
}

size_t LinearAttention::scratch_bytes(const Operands& operands) const {
  return depth_of(operands) * sizeof(float);
}

}  // namespace ferrule::ops

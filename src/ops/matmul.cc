#include "ops/matmul.h"

#include "base/fail.h"
#include "ops/broadcast.h"
#include "ops/weighted_sum.h"

namespace ferrule::ops {
namespace {

/// BatchMatMul has no such input, so its sums get a bias of 0.
constexpr size_t kBias = 2;

auto walk_rows(const Operands& operands) {
  return [&](const auto& sum_for) {
    const int64_t channels = operands.input(1).shape[0];
    const int64_t depth = operands.input(1).shape[1];
    const int64_t rows = operands.output().shape.element_count() / channels;
    for (int64_t channel = 0; channel < channels; ++channel) {
      auto sum = sum_for(channel);
      for (int64_t row = 0; row < rows; ++row) {
        sum.add(row * depth, channel * depth, depth);
        sum.finish(row * channels + channel);
      }
    }
  };
}

Index batch_extents(const Shape& shape) { return Index(std::span(shape.begin(), shape.end() - 2)); }

/// A matrix operand as `count` vectors of `depth` values: rows on the left, columns on the right.
struct Vectors {
  int64_t count;
  int64_t depth;
  bool contiguous;

  Vectors(const Shape& shape, bool along_last_axis)
      : count(shape[shape.rank() - (along_last_axis ? 2 : 1)]),
        depth(shape[shape.rank() - (along_last_axis ? 1 : 2)]),
        contiguous(along_last_axis) {}

  int64_t at(int64_t batch, int64_t vector, int64_t k) const {
    return batch * count * depth + (contiguous ? vector * depth + k : k * count + vector);
  }
};

Vectors left_rows(const BatchMatMul& op, const Operands& operands) {
  return {operands.input(0).shape, !op.transpose_left};
}

Vectors right_columns(const BatchMatMul& op, const Operands& operands) {
  return {operands.input(1).shape, op.transpose_right};
}

auto walk_batches(const BatchMatMul& op, const Operands& operands) {
  return [&](const auto& sum_for) {
    const Vectors left = left_rows(op, operands);
    const Vectors right = right_columns(op, operands);
    auto sum = sum_for(0);
    const auto multiply = [&](int64_t batch, int64_t left_batch, int64_t right_batch) {
      for (int64_t row = 0; row < left.count; ++row) {
        for (int64_t column = 0; column < right.count; ++column) {
          for (int64_t k = 0; k < left.depth; ++k) {
            sum.add(left.at(left_batch, row, k), right.at(right_batch, column, k), 1);
          }
          sum.finish((batch * left.count + row) * right.count + column);
        }
      }
    };
    for_each_broadcast(batch_extents(operands.output().shape),
                       batch_extents(operands.input(0).shape),
                       batch_extents(operands.input(1).shape), multiply);
  };
}

}  // namespace

void FullyConnected::infer(InferContext& context) const {
  context.expect_operands(2, 1);
  const Shape& input = context.input(0).shape;
  const Shape& weights = context.input(1).shape;
  if (weights.rank() != 2 || weights[1] == 0) {
    fail(ErrorCode::invalid_model, "its weights have shape {} and must be [M, K], with K above 0",
         to_string(weights));
  }
  check_weighted_operands(context, 0, kBias);
  const bool fits = keep_dims ? input.rank() > 0 && input.back() == weights[1]
                              : input.element_count() % weights[1] == 0;
  if (!fits) {
    fail(ErrorCode::invalid_model, "input {} is not made of the rows of {} that weights {} take",
         to_string(input), weights[1], to_string(weights));
  }
  Index extents = keep_dims ? input.extents() : Index{input.element_count() / weights[1], 0};
  extents[extents.rank() - 1] = weights[0];
  context.output_shapes[0] = Shape(extents);
}

Status FullyConnected::evaluate(const EvalContext& context) const noexcept {
  return evaluate_sums(*this, context, kBias, activation, walk_rows(context));
}

void FullyConnected::bound(const BoundContext& context) const {
  bound_sums(context, kBias, context.input(1).shape[1], walk_rows(context));
}

int64_t FullyConnected::macs(const Operands& operands) const {
  return count_macs(operands, operands.input(1).shape[1]);
}

double FullyConnected::accumulator_scale(const Operands& operands, int64_t channel) const noexcept {
  return float64_product_scale(operands, channel);
}

void BatchMatMul::infer(InferContext& context) const {
  context.expect_operands(2);
  expect_one_type(context, 2, {DType::float32, DType::int8});
  expect_8_bit_scales(context, 2);
  const Shape& a = context.input(0).shape;
  const Shape& b = context.input(1).shape;
  if (a.rank() < 2 || b.rank() < 2) {
    fail(ErrorCode::invalid_model, "inputs {} and {} must each have at least 2 axes", to_string(a),
         to_string(b));
  }
  const Vectors left = left_rows(*this, context);
  const Vectors right = right_columns(*this, context);
  const auto batches = broadcast(Shape(batch_extents(a)), Shape(batch_extents(b)));
  if (!batches || left.depth != right.depth) {
    fail(ErrorCode::invalid_model, "{}{} cannot be multiplied by {}{}", to_string(a),
         transpose_left ? " transposed" : "", to_string(b), transpose_right ? " transposed" : "");
  }
  Index extents = batches->extents();
  extents.push_back(left.count);
  extents.push_back(right.count);
  context.output_shapes[0] = Shape(extents);
}

Status BatchMatMul::evaluate(const EvalContext& context) const noexcept {
  return evaluate_sums(*this, context, kBias, Activation::none, walk_batches(*this, context));
}

void BatchMatMul::bound(const BoundContext& context) const {
  bound_sums(context, kBias, left_rows(*this, context).depth, walk_batches(*this, context));
}

int64_t BatchMatMul::macs(const Operands& operands) const {
  return count_macs(operands, left_rows(*this, operands).depth);
}

double BatchMatMul::accumulator_scale(const Operands& operands,
                                      int64_t /*channel*/) const noexcept {
  return float32_product_scale(operands);
}

}  // namespace ferrule::ops

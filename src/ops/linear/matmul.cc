#include "ops/linear/matmul.h"

#include <array>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/broadcast.h"
#include "ops/linear/weighted_sum.h"

namespace ferrule::ops {
namespace {

/// BatchMatMul has no such input, so its sums get a bias of 0.
constexpr size_t kBias = 2;

constexpr WeightedTypes kAllInt16{DType::int16, DType::int16, DType::int16};
/// The types of the fully connected layers that compute the gates of old LSTM cells.
constexpr WeightedTypes kUint8ToInt16{DType::uint8, DType::uint8, DType::int16};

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

Index batch_dimensions(const Shape& shape) {
  return Index(std::span(shape.begin(), shape.end() - 2));
}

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

auto walk_batches(const Operands& operands, const Vectors& left, const Vectors& right) {
  return [&operands, left, right](const auto& sum_for) {
    const int64_t run = left.contiguous && right.contiguous ? left.depth : 1;
    const auto multiply = [&](int64_t batch, int64_t left_batch, int64_t right_batch) {
      for (int64_t column = 0; column < right.count; ++column) {
        auto sum = sum_for(column);
        for (int64_t row = 0; row < left.count; ++row) {
          for (int64_t k = 0; k < left.depth; k += run) {
            sum.add(left.at(left_batch, row, k), right.at(right_batch, column, k), run);
          }
          sum.finish((batch * left.count + row) * right.count + column);
        }
      }
    };
    for_each_broadcast(batch_dimensions(operands.output().shape),
                       batch_dimensions(operands.input(0).shape),
                       batch_dimensions(operands.input(1).shape), multiply);
  };
}

/// The scratch for a copy of an operand in which its vectors are contiguous.
size_t copy_bytes(const TensorInfo& operand, const Vectors& vectors) {
  return vectors.contiguous ? 0 : round_up(operand.byte_size(), alignof(std::max_align_t));
}

/// Copies input `i` to `scratch`, which it advances, unless its vectors are contiguous already.
const std::byte* make_contiguous(const EvalContext& context, size_t i, Vectors& vectors,
                                 std::byte*& scratch) {
  if (vectors.contiguous) return context.input_data[i];
  const TensorInfo& operand = context.input(i);
  std::byte* copy = std::exchange(scratch, scratch + copy_bytes(operand, vectors));
  visit_among<float, int16_t, int8_t>(operand.dtype, [&]<typename T>(T) {
    T* to = reinterpret_cast<T*>(copy);
    const T* end = to + operand.shape.element_count();
    for (int64_t batch = 0; to != end; ++batch) {
      for (int64_t vector = 0; vector < vectors.count; ++vector) {
        for (int64_t k = 0; k < vectors.depth; ++k) {
          *to++ = context.in<T>(i)[vectors.at(batch, vector, k)];
        }
      }
    }
  });
  vectors.contiguous = true;
  return copy;
}

void check_product_types(const Operands& operands, int column_axis) {
  const TensorInfo& left = operands.input(0);
  const TensorInfo& right = operands.input(1);
  if (!is_dynamic_range(operands)) expect_no_channel_scales(operands, 2);
  if (left.dtype == DType::uint8) refuse_types(operands);
  if (left.dtype == DType::int8 && right.dtype == DType::int8 &&
      operands.output().dtype == DType::int32) {
    // LiteRT would ignore their zero points.
    expect_symmetric_weights(left);
    expect_symmetric_weights(right);
  } else {
    check_weighted_operands(operands, column_axis, kBias, {kAllInt16, kPlainIntegers});
  }
}

}  // namespace

void FullyConnected::list_attributes(Attributes& list) const {
  list.add("keep_dims", keep_dims);
  list.add("activation", enumerator_name(activation));
  list.add("rounding", enumerator_name(rounding));
  list.add("wide_sums", wide_sums);
  list.add("input_range", enumerator_name(input_range));
}

void FullyConnected::infer(InferContext& context) const {
  context.expect_operands(2, 1);
  const Shape& input = context.input(0).shape;
  const Shape& weights = context.input(1).shape;
  if (weights.rank() != 2 || weights[1] == 0) {
    fail(ErrorCode::invalid_model, "its weights have shape {} and must be [M, K], with K above 0",
         to_string(weights));
  }
  check_weighted_operands(context, 0, kBias,
                          {kOldDynamicRange, kAllInt16, kUint8ToInt16, kPlainIntegers},
                          input_range == InputRange::whole_tensor || rounding == Rounding::float32);
  const bool fits = keep_dims ? input.rank() > 0 && input.back() == weights[1]
                              : input.element_count() % weights[1] == 0;
  if (!fits) {
    fail(ErrorCode::invalid_model, "input {} is not made of the rows of {} that weights {} take",
         to_string(input), weights[1], to_string(weights));
  }
  Index dimensions = keep_dims ? input.extents() : Index{input.element_count() / weights[1], 0};
  dimensions[dimensions.rank() - 1] = weights[0];
  context.output_shapes[0] = Shape(dimensions);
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

size_t FullyConnected::scratch_bytes(const Operands& operands) const {
  return dynamic_range_scratch(operands, dynamic_range(operands));
}

DynamicRange FullyConnected::dynamic_range(const Operands& operands) const noexcept {
  if (input_range == InputRange::whole_tensor) return whole_tensor_range(operands);
  return {input_range, operands.input(1).shape[1]};
}

double FullyConnected::accumulator_scale(const Operands& operands, int64_t channel) const noexcept {
  if (rounding == Rounding::float32) return float32_scale(operands, channel);
  if (rounding == Rounding::twice && !operands.input(1).quantization.is_per_channel()) {
    return float32_product_scale(operands);
  }
  return float64_product_scale(operands, channel);
}

void BatchMatMul::list_attributes(Attributes& list) const {
  list.add("transpose_left", transpose_left);
  list.add("transpose_right", transpose_right);
  list.add("rounding", enumerator_name(rounding));
  list.add("wide_sums", wide_sums);
  list.add("input_range", enumerator_name(input_range));
}

void BatchMatMul::infer(InferContext& context) const {
  context.expect_operands(2);
  const Shape& a = context.input(0).shape;
  const Shape& b = context.input(1).shape;
  if (a.rank() < 2 || b.rank() < 2) {
    fail(ErrorCode::invalid_model, "inputs {} and {} must each have at least 2 axes", to_string(a),
         to_string(b));
  }
  check_product_types(context, b.rank() - (transpose_right ? 2 : 1));
  const Vectors left = left_rows(*this, context);
  const Vectors right = right_columns(*this, context);
  const auto batches = broadcast(Shape(batch_dimensions(a)), Shape(batch_dimensions(b)));
  if (!batches || left.depth != right.depth) {
    fail(ErrorCode::invalid_model, "{}{} cannot be multiplied by {}{}", to_string(a),
         transpose_left ? " transposed" : "", to_string(b), transpose_right ? " transposed" : "");
  }
  Index dimensions = batches->extents();
  dimensions.push_back(left.count);
  dimensions.push_back(right.count);
  context.output_shapes[0] = Shape(dimensions);
}

Status BatchMatMul::evaluate(const EvalContext& context) const noexcept {
  Vectors left = left_rows(*this, context);
  Vectors right = right_columns(*this, context);
  EvalContext arranged = context;
  // The third is the bias, which it never has. GCC cannot see that, and would warn of an overrun.
  const std::array<const std::byte*, 3> inputs = {
      make_contiguous(context, 0, left, arranged.scratch),
      make_contiguous(context, 1, right, arranged.scratch)};
  arranged.input_data = inputs;
  return evaluate_sums(*this, arranged, kBias, Activation::none,
                       walk_batches(context, left, right));
}

void BatchMatMul::bound(const BoundContext& context) const {
  const Vectors left = left_rows(*this, context);
  bound_sums(context, kBias, left.depth,
             walk_batches(context, left, right_columns(*this, context)));
}

int64_t BatchMatMul::macs(const Operands& operands) const {
  return count_macs(operands, left_rows(*this, operands).depth);
}

size_t BatchMatMul::scratch_bytes(const Operands& operands) const {
  return copy_bytes(operands.input(0), left_rows(*this, operands)) +
         copy_bytes(operands.input(1), right_columns(*this, operands)) +
         dynamic_range_scratch(operands, dynamic_range(operands));
}

DynamicRange BatchMatMul::dynamic_range(const Operands& operands) const noexcept {
  return {input_range, left_rows(*this, operands).depth};
}

double BatchMatMul::accumulator_scale(const Operands& operands,
                                      int64_t /*channel*/) const noexcept {
  return rounding == Rounding::float32 ? float32_scale(operands, 0)
                                       : float32_product_scale(operands);
}

}  // namespace ferrule::ops

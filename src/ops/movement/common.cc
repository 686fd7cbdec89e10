#include "ops/movement/common.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace ferrule::ops::movement {

void expect_same_type(const Operands& operands) {
  const DType dtype = operands.input(0).dtype;
  for (const TensorInfo* output : operands.outputs) {
    if (output->dtype != dtype) {
      fail(ErrorCode::invalid_model, "its output is {} and must have the input's type, {}",
           to_string(output->dtype), to_string(dtype));
    }
  }
}

void expect_integers(const Operands& operands, size_t i, int64_t count) {
  const TensorInfo& input = operands.input(i);
  if ((input.dtype != DType::int32 && input.dtype != DType::int64) ||
      input.shape.element_count() != count) {
    fail(ErrorCode::invalid_model, "input {} is {} and must hold {} int32 or int64 value{}", i,
         to_string(input), count, count == 1 ? "" : "s");
  }
}

void expect_index_type(const Operands& operands, size_t i) {
  const TensorInfo& input = operands.input(i);
  if (input.dtype != DType::int32 && input.dtype != DType::int64) {
    fail(ErrorCode::invalid_model, "input {} is {} and must be int32 or int64", i,
         to_string(input));
  }
}

void expect_one_value(const Operands& operands, size_t i, DType dtype) {
  const TensorInfo& input = operands.input(i);
  if (input.dtype != dtype || input.shape.element_count() != 1) {
    fail(ErrorCode::invalid_model, "input {} is {} and must be one {}", i, to_string(input),
         to_string(dtype));
  }
}

int expect_axis_list(const Operands& operands, size_t i) {
  expect_index_type(operands, i);
  const Shape& shape = operands.input(i).shape;
  if (shape.rank() > 1 || shape.element_count() > kMaxRank) {
    fail(ErrorCode::invalid_model, "input {} has shape {} and must be a list of at most {} values",
         i, to_string(shape), kMaxRank);
  }
  return static_cast<int>(shape.element_count());
}

void expect_index_output(const Operands& operands, size_t i, int64_t largest) {
  const DType dtype = operands.output(i).dtype;
  if (dtype != DType::int16 && dtype != DType::int32 && dtype != DType::int64) {
    fail(ErrorCode::invalid_model, "output {} is {} and must be int16, int32 or int64", i,
         to_string(dtype));
  }
  if (dtype != DType::int64 && largest >= int64_t{1} << (8 * dtype_size(dtype) - 1)) {
    fail(ErrorCode::invalid_model, "output {} is {} and cannot hold {}", i, to_string(dtype),
         largest);
  }
}

void expect_one_zero(const Operands& operands) {
  if (operands.output().quantization.is_per_channel()) {
    fail(ErrorCode::unsupported, "its output is quantized per channel");
  }
}

Shape known_shape(const InferContext& context, size_t i) {
  expect_axis_list(context, i);
  return Shape(context.known_integers(i));
}

int64_t scaled_dimension(int64_t dimension, int64_t factor) {
  const std::optional<int64_t> product = checked_multiply(dimension, factor);
  if (factor < 0 || !product || *product > Shape::kMaxElements) {
    fail(ErrorCode::invalid_model, "a dimension of {} cannot be multiplied by {}", dimension,
         factor);
  }
  return *product;
}

int checked_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail(ErrorCode::invalid_model, "there is no axis {} among {}", axis, rank);
  }
  return static_cast<int>(wrap_axis(axis, rank));
}

Shape with_axis(const Shape& shape, int axis, int64_t dimension) {
  Index dimensions;
  for (int i = 0; i < axis; ++i) dimensions.push_back(shape[i]);
  dimensions.push_back(dimension);
  for (int i = axis; i < shape.rank(); ++i) dimensions.push_back(shape[i]);
  return Shape(dimensions);
}

Shape without_axis(const Shape& shape, int axis) {
  Index dimensions;
  for (int i = 0; i < shape.rank(); ++i) {
    if (i != axis) dimensions.push_back(shape[i]);
  }
  return Shape(dimensions);
}

void copy_bytes(std::byte* to, const std::byte* from, int64_t size) noexcept {
  if (size > 0 && to != from) std::memcpy(to, from, static_cast<size_t>(size));
}

void fill_output(const EvalContext& context, const std::byte* value) noexcept {
  std::byte* const to = context.output_data[0];
  const size_t size = context.output().byte_size();
  if (size == 0) return;
  // Copies what is done, in pieces that double until they would leave the first-level cache.
  constexpr size_t kLargestPiece = 8192;
  size_t done = dtype_size(context.output().dtype);
  std::memcpy(to, value, done);
  while (done < size) {
    const size_t piece = std::min({done, kLargestPiece, size - done});
    std::memcpy(to + done, to, piece);
    done += piece;
  }
}

void zero_output(const EvalContext& context) noexcept {
  // Little-endian, so its first bytes are the same number in any narrower type.
  const int64_t zero = context.output().quantization.zero_point();
  fill_output(context, reinterpret_cast<const std::byte*>(&zero));
}

void clear_output(const EvalContext& context) noexcept {
  std::fill_n(context.output_data[0], context.output().byte_size(), std::byte{0});
}

void store_index(const EvalContext& context, size_t i, int64_t element, int64_t value) noexcept {
  // clang-format off
  switch (context.output(i).dtype) {
    case DType::int16: context.out<int16_t>(i)[element] = static_cast<int16_t>(value); break;
    case DType::int32: context.out<int32_t>(i)[element] = static_cast<int32_t>(value); break;
    default:           context.out<int64_t>(i)[element] = value; break;
  }
  // clang-format on
}

}  // namespace ferrule::ops::movement

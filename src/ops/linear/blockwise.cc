#include "ops/linear/blockwise.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"
#include "ops/quantization/dynamic_range.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {
namespace {

constexpr size_t kBlockWeights = 1;
constexpr size_t kBlockScales = 2;
constexpr size_t kBlockwiseBias = 3;

bool is_half_or_single(DType dtype) { return dtype == DType::float16 || dtype == DType::float32; }

void check_weights(const Operands& operands, int64_t block) {
  const TensorInfo& weights = operands.input(kBlockWeights);
  const TensorInfo& scales = operands.input(kBlockScales);
  if (weights.dtype != DType::int8 || !is_half_or_single(scales.dtype)) refuse_types(operands);
  if (weights.shape.rank() != 2 || block <= 0 || weights.shape[1] == 0 ||
      weights.shape[1] % block != 0 ||
      scales.shape.element_count() != weights.shape.element_count() / block) {
    fail(ErrorCode::invalid_model, "weights {} are not rows of blocks of {} with the scales {}",
         to_string(weights.shape), block, to_string(scales.shape));
  }
}

/// The scale of one block. Blocks are numbered through all the rows.
float scale_of(const EvalContext& context, int64_t block_number) {
  return context.input(kBlockScales).dtype == DType::float32
             ? context.in<float>(kBlockScales)[block_number]
             : static_cast<float>(context.in<Float16>(kBlockScales)[block_number]);
}

struct Dimensions {
  int64_t channels;
  int64_t depth;
  int64_t rows;

  explicit Dimensions(const Operands& operands)
      : channels(operands.input(kBlockWeights).shape[0]),
        depth(operands.input(kBlockWeights).shape[1]),
        rows(operands.input(0).shape.element_count() / depth) {}

  std::span<const float> row(const EvalContext& context, int64_t number) const {
    return {context.in<float>(0) + number * depth, static_cast<size_t>(depth)};
  }
};

double bias_of(const EvalContext& context, int64_t channel) {
  return context.has_input(kBlockwiseBias) ? context.in<float>(kBlockwiseBias)[channel] : 0;
}

}  // namespace

void BlockwiseFullyConnected::list_attributes(Attributes& list) const {
  list.add("block", block);
  list.add("keep_dims", keep_dims);
  list.add("activation", enumerator_name(activation));
}

void BlockwiseFullyConnected::infer(InferContext& context) const {
  context.expect_operands(3, 1);
  check_weights(context, block);
  const bool has_bias = context.has_input(kBlockwiseBias);
  if (context.input(0).dtype != DType::float32 || context.output().dtype != DType::float32 ||
      (has_bias && context.input(kBlockwiseBias).dtype != DType::float32)) {
    refuse_types(context);
  }
  const Shape& input = context.input(0).shape;
  const Dimensions dimensions(context);
  const bool fits = keep_dims ? input.rank() > 0 && input.back() == dimensions.depth
                              : input.element_count() % dimensions.depth == 0;
  if (!fits ||
      (has_bias && context.input(kBlockwiseBias).shape.element_count() != dimensions.channels)) {
    fail(ErrorCode::invalid_model, "its input or its bias does not fit weights {}",
         to_string(context.input(kBlockWeights).shape));
  }
  Index shape = keep_dims ? input.extents() : Index{dimensions.rows, 0};
  shape[shape.rank() - 1] = dimensions.channels;
  context.output_shapes[0] = Shape(shape);
}

Status BlockwiseFullyConnected::evaluate(const EvalContext& context) const noexcept {
  const Dimensions dimensions(context);
  const Range<float> range = activation_range(activation);
  auto* stored = reinterpret_cast<int8_t*>(context.scratch);
  for (int64_t row = 0; row < dimensions.rows; ++row) {
    const auto [scale, zero_point] =
        quantize_row(dimensions.row(context, row), InputRange::asymmetric, stored);
    for (int64_t channel = 0; channel < dimensions.channels; ++channel) {
      double sum = 0;
      for (int64_t k = 0; k < dimensions.depth; k += block) {
        const int64_t at = channel * dimensions.depth + k;
        sum += double{scale_of(context, at / block)} *
               dot_product({stored + k, static_cast<size_t>(block)}, zero_point,
                           context.in<int8_t>(kBlockWeights) + at);
      }
      context.out<float>()[row * dimensions.channels + channel] =
          range.clamp(static_cast<float>(sum * scale + bias_of(context, channel)));
    }
  }
  return {};
}

void BlockwiseFullyConnected::bound(const BoundContext& context) const {
  const Dimensions dimensions(context);
  std::vector<int8_t> stored(static_cast<size_t>(dimensions.depth));
  // A kernel may subtract the zero point's products only at the end, so they count as separate
  // terms.
  const double relative = context.sum_error(2 * dimensions.depth / block + 2);
  for (int64_t row = 0; row < dimensions.rows; ++row) {
    const auto [scale, zero_point] =
        quantize_row(dimensions.row(context, row), InputRange::asymmetric, stored.data());
    double moved = 0;
    for (int64_t k = 0; k < dimensions.depth; ++k) {
      moved = std::max(moved, context.input_error(0, row * dimensions.depth + k));
    }
    // Rows that differ at all may be quantized a whole step apart.
    if (moved > 0) moved = 2 * moved + scale;
    for (int64_t channel = 0; channel < dimensions.channels; ++channel) {
      double magnitude = std::abs(bias_of(context, channel));
      double inherited =
          context.has_input(kBlockwiseBias) ? context.input_error(kBlockwiseBias, channel) : 0;
      for (int64_t k = 0; k < dimensions.depth; ++k) {
        const int64_t at = channel * dimensions.depth + k;
        const double weight =
            std::abs(double{scale_of(context, at / block)} * context.in<int8_t>(kBlockWeights)[at]);
        magnitude += weight * scale * (std::abs(stored[k]) + std::abs(zero_point));
        inherited += weight * moved;
      }
      context.output_errors[0][row * dimensions.channels + channel] =
          rounded_bound(magnitude, inherited, relative);
    }
  }
}

int64_t BlockwiseFullyConnected::macs(const Operands& operands) const {
  return checked_multiply(operands.output().shape.element_count(), Dimensions(operands).depth)
      .value_or(std::numeric_limits<int64_t>::max());
}

size_t BlockwiseFullyConnected::scratch_bytes(const Operands& operands) const {
  const Dimensions dimensions(operands);
  return dimensions.rows == 0 ? 0 : static_cast<size_t>(dimensions.depth);
}

void BlockwiseEmbedding::list_attributes(Attributes& list) const { list.add("block", block); }

void BlockwiseEmbedding::infer(InferContext& context) const {
  context.expect_operands(3);
  check_weights(context, block);
  const TensorInfo& numbers = context.input(0);
  if ((numbers.dtype != DType::int32 && numbers.dtype != DType::int64) ||
      !is_half_or_single(context.output().dtype)) {
    refuse_types(context);
  }
  if (numbers.shape.rank() != 1) {
    fail(ErrorCode::invalid_model, "its row numbers {} must have 1 axis", to_string(numbers.shape));
  }
  context.output_shapes[0] = Shape{numbers.shape[0], context.input(kBlockWeights).shape[1]};
}

Status BlockwiseEmbedding::evaluate(const EvalContext& context) const noexcept {
  const Shape& table = context.input(kBlockWeights).shape;
  for (int64_t i = 0; i < context.output().shape[0]; ++i) {
    const int64_t row = context.integer(0, i);
    if (row < 0 || row >= table[0]) return {"a row number is outside the table", row};
    visit_among<float, Float16>(context.output().dtype, [&]<typename T>(T) {
      for (int64_t k = 0; k < table[1]; k += block) {
        const int64_t at = row * table[1] + k;
        const int8_t* steps = context.in<int8_t>(kBlockWeights) + at;
        const float scale = scale_of(context, at / block);
        std::transform(steps, steps + block, context.out<T>() + i * table[1] + k,
                       [scale](int8_t step) { return T(static_cast<float>(step) * scale); });
      }
    });
  }
  return {};
}

}  // namespace ferrule::ops

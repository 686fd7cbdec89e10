#include "ops/linear/blockwise.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "base/fail.h"
#include "ops/core/any_float.h"
#include "ops/core/attributes.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"
#include "ops/movement/common.h"
#include "ops/quantization/dynamic_range.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {
namespace {

bool is_half_or_single(DType dtype) { return dtype == DType::float16 || dtype == DType::float32; }

void list_format(const BlockFormat& format, Attributes& list) {
  list.add("depth", format.depth);
  list.add("block", format.block);
  list.add("bits", format.bits);
}

void check_matrix(const Operands& operands, const BlockFormat& format) {
  const TensorInfo& codes = operands.input(BlockFormat::kCodes);
  const TensorInfo& scales = operands.input(BlockFormat::kScales);
  const TensorInfo* zeros = operands.has_input(BlockFormat::kZeroPoints)
                                ? &operands.input(BlockFormat::kZeroPoints)
                                : nullptr;
  const bool is_packed = codes.dtype == DType::uint8 && (format.bits == 2 || format.bits == 4);
  const bool is_plain =
      format.bits == 8 && (codes.dtype == DType::uint8 || codes.dtype == DType::int8);
  if (!(is_packed || is_plain) || !is_half_or_single(scales.dtype) ||
      (zeros != nullptr && zeros->dtype != codes.dtype)) {
    refuse_types(operands);
  }
  const int64_t rows = codes.shape.rank() > 1 ? codes.shape[0] : 0;
  const int64_t length = rows == 0 ? 0 : codes.shape.element_count() / rows * 8 / format.bits;
  if (format.depth <= 0 || format.depth > length || format.block <= 0 ||
      format.block > std::numeric_limits<int32_t>::max() ||
      length > std::max(format.blocks() * format.block, round_up(format.depth, int64_t{4})) ||
      scales.shape.element_count() != rows * format.blocks()) {
    fail(ErrorCode::invalid_model, "weights {} are not rows of blocks of {} with the scales {}",
         to_string(codes.shape), format.block, to_string(scales.shape));
  }
  if (zeros != nullptr && zeros->shape.element_count() != scales.shape.element_count()) {
    fail(ErrorCode::invalid_model, "its zero points {} do not match its scales {}",
         to_string(zeros->shape), to_string(scales.shape));
  }
}

/// One row of a layer's input, as the layer multiplies it: value k is steps[k] times the scale of
/// its block.
class InputRow {
 public:
  static size_t scratch_bytes(const BlockFormat& format) {
    return static_cast<size_t>(format.blocks() + format.depth) * sizeof(float) +
           static_cast<size_t>(format.depth);
  }

  InputRow(const BlockwiseFullyConnected& op, const float* values, std::byte* scratch) noexcept
      : scales_(reinterpret_cast<float*>(scratch), static_cast<size_t>(op.format.blocks())),
        steps_(scales_.data() + scales_.size(), static_cast<size_t>(op.format.depth)) {
    std::copy_n(values, steps_.size(), steps_.begin());
    std::ranges::fill(scales_, 1.0F);
    if (op.input == BlockInput::by_row) quantize_whole();
    const auto block = static_cast<size_t>(op.format.block);
    for (size_t b = 0; op.input == BlockInput::by_block && b < scales_.size(); ++b) {
      scales_[b] =
          quantize_block(steps_.subspan(b * block, std::min(block, steps_.size() - b * block)));
    }
  }

  double step(int64_t k) const noexcept { return steps_[static_cast<size_t>(k)]; }
  double scale(int64_t block) const noexcept { return scales_[static_cast<size_t>(block)]; }
  /// What was taken off the stored bytes.
  int32_t zero_point() const noexcept { return zero_point_; }

 private:
  void quantize_whole() noexcept {
    auto* const stored = reinterpret_cast<int8_t*>(steps_.data() + steps_.size());
    const RowQuantization quantization = quantize_row(steps_, InputRange::asymmetric, stored);
    zero_point_ = quantization.zero_point;
    std::ranges::fill(scales_, quantization.scale);
    for (size_t k = 0; k < steps_.size(); ++k)
      steps_[k] = static_cast<float>(stored[k] - zero_point_);
  }

  static float quantize_block(std::span<float> values) noexcept {
    float peak = 0;
    for (const float value : values) {
      if (!std::isfinite(value)) return std::numeric_limits<float>::quiet_NaN();
      peak = std::max(peak, std::abs(value));
    }
    const float factor = peak > BlockwiseFullyConnected::kSmallestPeak ? 127 / peak : 0;
    for (float& value : values) value = std::nearbyint(value * factor);
    return peak / 127;
  }

  std::span<float> scales_;
  std::span<float> steps_;
  int32_t zero_point_ = 0;
};

/// Calls `visit(block, k, weight)` along one row.
template <typename Visit>
void for_each_weight(const BlockFormat& format, const BlockMatrix& matrix, int64_t row,
                     const Visit& visit) {
  for (int64_t block = 0, k = 0; k < format.depth; ++block) {
    const int32_t zero_point = matrix.zero_point(row, block);
    const float scale = matrix.scale(row, block);
    for (const int64_t end = std::min(format.depth, k + format.block); k < end; ++k) {
      visit(block, k, static_cast<double>(matrix.code(row, k) - zero_point) * scale);
    }
  }
}

double block_bias(const EvalContext& context, int64_t channel) {
  constexpr size_t kBias = BlockwiseFullyConnected::kBias;
  return context.has_input(kBias) ? context.in<float>(kBias)[channel] : 0;
}

/// For each value of a row, how far it may be from what a kernel multiplies.
std::vector<double> moves_of(const BlockwiseFullyConnected& op, const BoundContext& context,
                             int64_t row, const InputRow& input) {
  const int64_t depth = op.format.depth;
  const int64_t group = op.input == BlockInput::by_row ? depth : op.format.block;
  std::vector<double> moves(static_cast<size_t>(depth));
  for (int64_t k = 0; k < depth; ++k) moves[k] = context.input_error(0, row * depth + k);
  for (int64_t k = 0; op.input != BlockInput::float32 && k < depth; k += group) {
    const std::span together(moves.begin() + k, moves.begin() + std::min(depth, k + group));
    const double most = std::ranges::max(together);
    // Values that share a scale, and differ at all, may be quantized a whole step apart.
    if (most > 0) std::ranges::fill(together, 2 * most + input.scale(k / op.format.block));
  }
  return moves;
}

}  // namespace

BlockMatrix::BlockMatrix(const BlockFormat& format, const EvalContext& context) noexcept
    : format_(format),
      rows_(context.input(BlockFormat::kCodes).shape[0]),
      row_bytes_(context.input(BlockFormat::kCodes).shape.element_count() / rows_),
      is_signed_(context.input(BlockFormat::kCodes).dtype == DType::int8),
      scale_type_(context.input(BlockFormat::kScales).dtype),
      codes_(context.in<uint8_t>(BlockFormat::kCodes)),
      scales_(context.input_data[BlockFormat::kScales]),
      zero_points_(context.has_input(BlockFormat::kZeroPoints)
                       ? context.in<uint8_t>(BlockFormat::kZeroPoints)
                       : nullptr) {}

int32_t BlockMatrix::code(int64_t row, int64_t k) const noexcept {
  const int64_t bit = k * format_.bits;
  const uint8_t byte = stored_row(row)[bit >> 3];
  return format_.bits == 8 ? code_of_byte(byte) : byte >> (bit & 7) & ((1 << format_.bits) - 1);
}

int32_t BlockMatrix::zero_point(int64_t row, int64_t block) const noexcept {
  if (zero_points_ == nullptr) return is_signed_ ? 0 : 1 << (format_.bits - 1);
  return code_of_byte(zero_points_[row * format_.blocks() + block]);
}

float BlockMatrix::scale(int64_t row, int64_t block) const noexcept {
  return static_cast<float>(float_at(scale_type_, scales_, row * format_.blocks() + block));
}

std::string_view enumerator_name(BlockInput value) noexcept {
  switch (value) {
    case BlockInput::float32:
      return "float32";
    case BlockInput::by_block:
      return "by_block";
    case BlockInput::by_row:
      return "by_row";
  }
  return "";
}

void BlockwiseFullyConnected::list_attributes(Attributes& list) const {
  list_format(format, list);
  list.add("input", enumerator_name(input));
  list.add("keep_dims", keep_dims);
  list.add("activation", enumerator_name(activation));
}

void BlockwiseFullyConnected::infer(InferContext& context) const {
  context.expect_operands(3, 2);
  check_matrix(context, format);
  const bool has_bias = context.has_input(kBias);
  if (context.input(0).dtype != DType::float32 || context.output().dtype != DType::float32 ||
      (has_bias && context.input(kBias).dtype != DType::float32)) {
    refuse_types(context);
  }
  const Shape& rows = context.input(0).shape;
  const int64_t channels = context.input(BlockFormat::kCodes).shape[0];
  const bool fits = keep_dims ? rows.rank() > 0 && rows.back() == format.depth
                              : rows.element_count() % format.depth == 0;
  if (!fits || (has_bias && context.input(kBias).shape.element_count() != channels)) {
    fail(ErrorCode::invalid_model, "its input or its bias does not fit weights [{}, {}]", channels,
         format.depth);
  }
  Index shape = keep_dims ? rows.extents() : Index{rows.element_count() / format.depth, 0};
  shape[shape.rank() - 1] = channels;
  context.output_shapes[0] = Shape(shape);
}

Status BlockwiseFullyConnected::evaluate(const EvalContext& context) const noexcept {
  const BlockMatrix matrix(format, context);
  const Range<float> range = activation_range(activation);
  for (int64_t row = 0; row < context.input(0).shape.element_count() / format.depth; ++row) {
    const InputRow values(*this, context.in<float>(0) + row * format.depth, context.scratch);
    for (int64_t channel = 0; channel < matrix.rows(); ++channel) {
      double sum = block_bias(context, channel);
      for_each_weight(format, matrix, channel, [&](int64_t block, int64_t k, double weight) {
        sum += values.step(k) * values.scale(block) * weight;
      });
      context.out<float>()[row * matrix.rows() + channel] = range.clamp(static_cast<float>(sum));
    }
  }
  return {};
}

void BlockwiseFullyConnected::bound(const BoundContext& context) const {
  const BlockMatrix matrix(format, context);
  std::vector<std::byte> scratch(InputRow::scratch_bytes(format));
  // Integers are summed exactly, in runs that are no shorter than 32 values or a block.
  const int64_t run = input == BlockInput::float32 ? 1 : std::min<int64_t>(format.block, 32);
  const double relative = context.sum_error(divide_up(format.depth, run) + 2) + 2 * kRoundingError;
  for (int64_t row = 0; row < context.input(0).shape.element_count() / format.depth; ++row) {
    const InputRow values(*this, context.in<float>(0) + row * format.depth, scratch.data());
    const std::vector<double> moves = moves_of(*this, context, row, values);
    // A kernel may subtract the zero point's products only at the end.
    const double zero = values.zero_point();
    for (int64_t channel = 0; channel < matrix.rows(); ++channel) {
      double magnitude = std::abs(block_bias(context, channel));
      double inherited = context.has_input(kBias) ? context.input_error(kBias, channel) : 0;
      for_each_weight(format, matrix, channel, [&](int64_t block, int64_t k, double weight) {
        magnitude += std::abs(weight * values.scale(block)) *
                     (std::abs(values.step(k) + zero) + std::abs(zero));
        inherited += std::abs(weight) * moves[k];
      });
      context.output_errors[0][row * matrix.rows() + channel] =
          rounded_bound(magnitude, inherited, relative);
    }
  }
}

int64_t BlockwiseFullyConnected::macs(const Operands& operands) const {
  return checked_multiply(operands.output().shape.element_count(), format.depth)
      .value_or(std::numeric_limits<int64_t>::max());
}

size_t BlockwiseFullyConnected::scratch_bytes(const Operands& /*operands*/) const {
  return InputRow::scratch_bytes(format);
}

void BlockwiseEmbedding::list_attributes(Attributes& list) const { list_format(format, list); }

void BlockwiseEmbedding::infer(InferContext& context) const {
  context.expect_operands(3, 1);
  check_matrix(context, format);
  const TensorInfo& numbers = context.input(0);
  if ((numbers.dtype != DType::int32 && numbers.dtype != DType::int64) ||
      !is_half_or_single(context.output().dtype)) {
    refuse_types(context);
  }
  context.output_shapes[0] = movement::with_axis(numbers.shape, numbers.shape.rank(), format.depth);
}

Status BlockwiseEmbedding::evaluate(const EvalContext& context) const noexcept {
  const BlockMatrix matrix(format, context);
  for (int64_t i = 0; i < context.input(0).shape.element_count(); ++i) {
    const int64_t row = context.integer(0, i);
    if (row < 0 || row >= matrix.rows()) return {"a row number is outside the table", row};
    visit_among<float, Float16>(context.output().dtype, [&]<typename T>(T) {
      for_each_weight(format, matrix, row, [&](int64_t /*block*/, int64_t k, double weight) {
        context.out<T>()[i * format.depth + k] = T(static_cast<float>(weight));
      });
    });
  }
  return {};
}

}  // namespace ferrule::ops

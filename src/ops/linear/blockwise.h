// Layers whose weights [M, K] are small integer codes, with a scale for each block along a row.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"
#include "ferrule/op_options.h"
#include "ops/core/context.h"

namespace ferrule::ops {

/// How three inputs hold a matrix, in which a weight is (code - zero point) * scale:
///
///   codes         [M, ...]: uint8 with 8 / `bits` codes in a byte, the lowest first; or int8
///   scales        M * blocks() values, float16 or float32
///   zero points   optional, one byte for each scale, of the codes' type. They are otherwise the
///                 middle of the codes' range.
struct BlockFormat {
  /// Their positions among a node's inputs.
  static constexpr size_t kCodes = 1;
  static constexpr size_t kScales = 2;
  static constexpr size_t kZeroPoints = 3;

  /// K. A row of codes may be longer, and its last block may be cut short.
  int64_t depth = 0;
  int64_t block = 0;
  int64_t bits = 8;

  int64_t blocks() const noexcept { return divide_up(depth, block); }
};

/// Reads a matrix that an op's infer() has accepted.
class BlockMatrix {
 public:
  BlockMatrix(const BlockFormat& format, const EvalContext& context) noexcept;

  int64_t rows() const noexcept { return rows_; }
  const uint8_t* stored_row(int64_t row) const noexcept { return codes_ + row * row_bytes_; }
  /// For codes of 8 bits, and for zero points.
  int32_t code_of_byte(uint8_t byte) const noexcept {
    return is_signed_ ? static_cast<int8_t>(byte) : byte;
  }
  int32_t code(int64_t row, int64_t k) const noexcept;
  int32_t zero_point(int64_t row, int64_t block) const noexcept;
  float scale(int64_t row, int64_t block) const noexcept;

 private:
  BlockFormat format_;
  int64_t rows_;
  int64_t row_bytes_;
  bool is_signed_;
  DType scale_type_;
  const uint8_t* codes_;
  const std::byte* scales_;
  const uint8_t* zero_points_;
};

/// Whether a layer multiplies its input as it is, or as int8.
enum class BlockInput : uint8_t {
  float32,
  /// The largest magnitude in each block becomes 127, and ties go to even, as in ONNX Runtime.
  by_block,
  /// Each row is quantized over its asymmetric range, as in LiteRT.
  by_row,
};
std::string_view enumerator_name(BlockInput value) noexcept;

/// Inputs: float32 rows of K values, the matrix, an optional bias [M].
struct BlockwiseFullyConnected {
  static constexpr size_t kBias = 4;
  /// By block, one whose magnitudes are all at most this is stored as zeros.
  static constexpr float kSmallestPeak = 0x1p-120F;

  BlockFormat format;
  BlockInput input = BlockInput::float32;
  bool keep_dims = true;
  Activation activation = Activation::none;

  static std::string_view op_name() noexcept { return "blockwise_fully_connected"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

/// Inputs: row numbers, the matrix. Gives those rows as floats, along a further axis.
struct BlockwiseEmbedding {
  BlockFormat format;

  static std::string_view op_name() noexcept { return "blockwise_embedding"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops

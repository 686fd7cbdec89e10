#pragma once

#include <cstddef>

#include "kernels/attention/rows.h"
#include "kernels/core/isa.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/gemm/dynamic_range.h"
#include "kernels/gemm/gemm.h"
#include "kernels/recurrent/lstm_cell.h"
#include "kernels/spatial/window.h"

namespace ferrule::kernels {

inline constexpr size_t kMostPlanes = 4;

/// Every kernel, for one instruction set. They may read kReadSlack bytes past an operand.
struct KernelTable {
  /// 32-bit lanes in a vector.
  size_t lanes = 0;

  GemmMethod gemm_f32;
  /// For 8-bit weights that need nine bits once their zero point is taken off, and for those that
  /// do not.
  GemmMethod gemm_i16;
  GemmMethod gemm_i8;
  WidenFunction widen_to_i16 = nullptr;
  WidenFunction widen_to_f32 = nullptr;
  /// Applies the coding's flip alone.
  WidenFunction flip_bytes = nullptr;
  /// Makes `pixels` pixels of 2 to kMostPlanes channels, each of which lies in a plane of its own.
  void (*interleave_f32)(const float* first, size_t plane_stride, size_t planes, size_t pixels,
                         float* output) noexcept = nullptr;
  DynamicRangeKernels dynamic_range;
  RowKernels rows;
  SequenceKernels sequence;

  WinogradKernels winograd_2x2;
  WinogradKernels winograd_4x4;

  void (*depthwise_f32)(const DepthwiseArgs& args) noexcept = nullptr;
  void (*depthwise_q8)(const DepthwiseArgs& args) noexcept = nullptr;

  using PoolFunction = void (*)(const PoolArgs& args) noexcept;
  PoolFunction max_pool_f32 = nullptr;
  PoolFunction min_pool_f32 = nullptr;
  PoolFunction average_pool_f32 = nullptr;
  PoolFunction sum_pool_f32 = nullptr;
  PoolFunction max_pool_q8 = nullptr;
  PoolFunction average_pool_q8 = nullptr;
  PoolFunction sum_pool_q8 = nullptr;

  /// A bilinear resize blends float pixels along a row, writing whole vectors, and then two such
  /// rows.
  void (*blend_pixels)(const std::byte* row, const Blend* blends, size_t pixels, size_t channels,
                       float* output) noexcept = nullptr;
  void (*blend_rows_f32)(const float* first, const float* second, const Blend& blend, size_t count,
                         std::byte* output) noexcept = nullptr;
  /// The rows and the weights are integers in Q10, and the result is rounded with ties away from
  /// zero.
  void (*blend_rows_i8)(const float* first, const float* second, const Blend& blend, size_t count,
                        std::byte* output) noexcept = nullptr;
  /// A uint8 resize is defined by the order of its float operations, so it takes one pass, on
  /// bytes.
  void (*blend_corners_u8)(const std::byte* top, const std::byte* bottom, const Blend& rows,
                           const Blend* columns, size_t pixels, size_t channels,
                           std::byte* output) noexcept = nullptr;

  UnaryFunction abs = nullptr;
  UnaryFunction clamp = nullptr;  ///< To `min` and `max`.
  UnaryFunction elu = nullptr;
  UnaryFunction erf = nullptr;
  UnaryFunction exp = nullptr;
  UnaryFunction gelu = nullptr;
  UnaryFunction gelu_tanh = nullptr;
  UnaryFunction hard_swish = nullptr;
  UnaryFunction leaky_relu = nullptr;  ///< With the slope `scale`.
  UnaryFunction log = nullptr;
  UnaryFunction logistic = nullptr;
  UnaryFunction neg = nullptr;
  UnaryFunction rsqrt = nullptr;
  UnaryFunction sqrt = nullptr;
  UnaryFunction square = nullptr;
  UnaryFunction swish = nullptr;
  UnaryFunction tanh = nullptr;
  UnaryFunction look_up = nullptr;           ///< Bytes through `table`.
  UnaryFunction quantize = nullptr;          ///< Floats to `output`, in steps of `scale`.
  UnaryFunction dequantize = nullptr;        ///< From `input`, likewise.
  UnaryFunction quantize_to_even = nullptr;  ///< As `quantize`, whose ties go away from zero.

  BinaryFunction add_f32 = nullptr;
  BinaryFunction sub_f32 = nullptr;
  BinaryFunction mul_f32 = nullptr;
  BinaryFunction div_f32 = nullptr;
  BinaryFunction max_f32 = nullptr;
  BinaryFunction min_f32 = nullptr;
  BinaryFunction prelu_f32 = nullptr;
  BinaryFunction squared_difference_f32 = nullptr;
  BinaryFunction add_q8 = nullptr;
  BinaryFunction mul_q8 = nullptr;
  /// These dequantize, combine and quantize in registers, with ties to even.
  BinaryFunction add_q8_through_f32 = nullptr;
  BinaryFunction mul_q8_through_f32 = nullptr;

  /// For measuring the machine: they do `rounds` rounds of multiply-adds on registers alone, with
  /// the instructions of the best GEMM, and return how many multiply-adds that was.
  size_t (*saturate_f32)(size_t rounds) noexcept = nullptr;
  size_t (*saturate_q8)(size_t rounds) noexcept = nullptr;
};

/// `isa` must be one of supported_isas().
const KernelTable& kernel_table(Isa isa);

}  // namespace ferrule::kernels

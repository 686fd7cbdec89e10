// How kernels read and write 8-bit quantized values.
//
// They work on unsigned bytes alone. An int8 becomes one by flipping its top bit, which adds 128,
// so one kernel serves both types, and zero points and limits below are in that unsigned form.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrule::kernels {

struct ByteInput {
  /// 0x80 for int8, 0 for uint8.
  uint8_t flip = 0;
  uint8_t zero_point = 0;
};

struct ByteOutput {
  uint8_t flip = 0;
  uint8_t zero_point = 0;
  uint8_t min = 0;
  uint8_t max = 255;
};

/// How int32 sums are scaled to output steps: multiples of the output's scale, before its zero
/// point is added.
enum class Scaling : uint8_t {
  /// Rounded twice, exactly as the reference does.
  fixed_point,
  /// The result of fixed_point in fewer instructions, for multipliers below 1/2 where the output
  /// has no values below its zero point, so that the rounding of negative sums cannot show.
  fixed_point_rectified,
  /// The result of fixed_point in half the instructions, where each can name its rounding mode, as
  /// in AVX-512. With the mantissa M in Q31 and the right shift s, the two roundings give
  ///     floor(x * M / 2^(31 + s) + offset + 1/2),   offset = (x < 0 ? -1 : 1) / 2^(s + 1)
  /// Two fused multiply-adds make that sum: first of the low 7 bits of M, and then of its high 24.
  /// Up to |x| = 2^23 the first is rounded no more coarsely than the grid on which the second
  /// product lies, and both round down, so the sum never crosses an integer.
  ///
  /// The fields `mantissa`, `right_shift` and `left_shift` hold the high part, the low part and the
  /// positive offset, as floats.
  split_float,
  split_float_rectified,
  /// One float64 product, with ties away from zero.
  float64,
  /// One float32 product, with ties to even. The multipliers take the place of the mantissas.
  float32,
};

/// The scaling of one vector of output channels. Its fields are arrays with one entry per lane, and
/// follow each other in the order of this enumeration.
///
/// Rounding twice, by a mantissa M in Q31 and then a right shift s >= 1, collapses into one
/// product:
///     (x * M + 2^30 + 2^(30 + s) - (x < 0 ? 2^31 : 0)) >> (31 + s)
/// A multiplier with a left shift l has no second rounding: ((x << (l + 1)) * M + 2^31) >> 32.
enum class ScaleField : uint8_t {
  bias,         ///< int32, added to the sum first.
  mantissa,     ///< int32
  right_shift,  ///< int32, applied to the high half of the product.
  left_shift,   ///< int32, applied to the sum.
  sign_mask,    ///< int32: 2^31 where a negative sum lowers the addend, else 0.
  /// Takes two fields. For fixed point, the int64 addends of the even lanes and then of the odd
  /// ones; for Scaling::float64, the double multipliers in order. NEON has an instruction for each
  /// rounding, and in place of the addends takes two int32 shifts to the left: the one before its
  /// product, and the one after.
  wide,
};
inline constexpr size_t kScaleFields = 7;

constexpr size_t scale_block_bytes(size_t lanes) { return kScaleFields * lanes * sizeof(int32_t); }
constexpr size_t scale_field_offset(ScaleField field, size_t lanes) {
  return static_cast<size_t>(field) * lanes * sizeof(int32_t);
}

/// What a kernel does to its sums before it stores them.
struct OutputStage {
  /// For float kernels.
  float min = 0;
  float max = 0;
  /// For 8-bit kernels.
  ByteOutput bytes;
  Scaling scaling = Scaling::fixed_point;
};

}  // namespace ferrule::kernels

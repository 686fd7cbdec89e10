// Dynamic-range ("hybrid") quantization: an operator with integer weights quantizes its float input
// on the fly, row by row, multiplies integers, and scales the sums back to floats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace ferrule::ops {

/// How the floats of a row are mapped to int8.
enum class InputRange : uint8_t {
  symmetric,   ///< The largest magnitude becomes 127, and the zero point is 0.
  asymmetric,  ///< The row's range, widened to include 0, becomes [-128, 127].
  /// As `asymmetric`, by the rule of ONNX: the whole input is one row, each value is divided by the
  /// scale, and ties go to even.
  whole_tensor,
};
std::string_view enumerator_name(InputRange value) noexcept;

/// A value is (stored - zero_point) * scale.
struct RowQuantization {
  float scale = 1;
  int32_t zero_point = 0;
};

/// How one operator quantizes its input 0.
struct DynamicRange {
  InputRange range = InputRange::symmetric;
  /// Each run of this many values has a scale of its own.
  int64_t row_length = 0;
  /// Whether a sum is multiplied by the weights' scale and then by the row's, or by their product.
  /// The last bit matters, since the next operator may round it to another step.
  bool scales_twice = false;
  /// Whether the bias is added to the integer sums, as bias_in_steps().
  bool floors_bias = false;
};

/// Writes `values.size()` bytes to `stored`, with the bits of LiteRT's reference kernels. A row of
/// zeros gets the scale 1. A row with NaN or infinity is stored as zeros with a scale of NaN, so
/// that whatever is computed from it is NaN.
RowQuantization quantize_row(std::span<const float> values, InputRange range,
                             int8_t* stored) noexcept;

/// The parts of quantize_row(), for a kernel that does most of a row in vectors.
struct RowQuantizer {
  RowQuantization quantization;
  /// Steps per unit. It is 0 for a row that is stored as zeros.
  float factor = 0;
  int32_t lowest = -128;
  /// For InputRange::whole_tensor, which has no grouped values.
  bool divides = false;

  /// For the row's range, widened to include 0. Either end may be NaN.
  RowQuantizer(float low, float high, InputRange range) noexcept;

  /// How many of a row's first values are rounded by adding a half and truncating. LiteRT does that
  /// to whole groups of 8, which takes 0.49999997 to 1, and rounds the rest correctly.
  size_t grouped(size_t length) const noexcept {
    return factor == 0 || divides ? 0 : length / 8 * 8;
  }
  /// For a whole row, or for what follows its grouped values.
  void store(std::span<const float> values, int8_t* stored) const noexcept;
};

/// The bias in whole steps of the sums, rounded down, as some versions of ONNX Runtime's quantizer
/// spell it out for a convolution.
int32_t bias_in_steps(float bias, float step) noexcept;

/// The sum of (stored[i] - zero_point) * weights[i], which wraps at 32 bits.
int32_t dot_product(std::span<const int8_t> stored, int32_t zero_point,
                    const int8_t* weights) noexcept;

}  // namespace ferrule::ops

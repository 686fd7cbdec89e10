// Functions of two elements. The output may be exactly one of the inputs. Strides are in bytes.
#pragma once

#include <cstddef>

#include "kernels/core/bytes.h"

namespace ferrule::kernels {

/// One side of a function of two matrices.
struct BinaryOperand {
  const std::byte* data = nullptr;
  /// 0 repeats the first row.
  size_t row_stride = 0;
  /// Whether a row is one value, repeated.
  bool repeats = false;
};

struct BinaryParams {
  OutputStage stage;

  // The rest is for 8-bit kernels.
  ByteInput left;
  ByteInput right;
  /// Scale blocks: for the result and, in a sum, for the left and the right input. A PReLU has one
  /// for the products and one for the positive values.
  const std::byte* scales = nullptr;
  /// A sum is first estimated as left * left_scale + right * right_scale, in float. Where that is
  /// within `safe_distance` of an integer, the exact arithmetic gives that integer too.
  float left_scale = 0;
  float right_scale = 0;
  float safe_distance = 0;
  bool subtract = false;
  /// For the kernels that go through float, whose `left_scale` and `right_scale` dequantize.
  float output_scale = 0;
  /// For a lookup.
  const uint8_t* table = nullptr;

  /// The kernels that only estimate take a product's steps to be product * left_scale, plus
  /// `product_offset` with the product's sign, and those of a PReLU's positive x to be
  /// x * right_scale + positive_offset. They add `nudge` to every estimate.
  float product_offset = 0;
  float positive_offset = 0;
  float nudge = 0;
};

struct BinaryArgs {
  BinaryOperand left;
  BinaryOperand right;
  std::byte* output = nullptr;
  size_t output_stride = 0;
  size_t rows = 0;
  size_t columns = 0;
};

using BinaryFunction = void (*)(const BinaryArgs& args, const BinaryParams& params) noexcept;

struct FloatBinaryKernels {
  BinaryFunction add = nullptr;
  BinaryFunction sub = nullptr;
  BinaryFunction mul = nullptr;
  BinaryFunction div = nullptr;
  BinaryFunction max = nullptr;
  BinaryFunction min = nullptr;
  BinaryFunction pow = nullptr;
  BinaryFunction prelu = nullptr;
  BinaryFunction squared_difference = nullptr;
};

struct QuantizedBinaryKernels {
  /// Subtracts if BinaryParams::subtract is set.
  BinaryFunction add = nullptr;
  BinaryFunction mul = nullptr;
  BinaryFunction prelu = nullptr;
  /// These may round a result that is near a tie the other way.
  BinaryFunction estimate_add = nullptr;
  BinaryFunction estimate_mul = nullptr;
  BinaryFunction estimate_prelu = nullptr;
  /// These dequantize, combine and quantize in registers, with ties to even.
  BinaryFunction add_through_f32 = nullptr;
  BinaryFunction mul_through_f32 = nullptr;
};

}  // namespace ferrule::kernels

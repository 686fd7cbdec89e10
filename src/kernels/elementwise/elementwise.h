// Kernels that map elements. An output may be exactly one of the inputs. Strides are in bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/core/bytes.h"

namespace ferrule::kernels {

/// The constants of a function of one element. Each kernel says which it reads.
struct UnaryParams {
  float min = 0;
  float max = 0;
  float scale = 0;
  ByteInput input;
  ByteOutput output;
  /// 256 results, by stored byte.
  const uint8_t* table = nullptr;
};

using UnaryFunction = void (*)(const std::byte* input, std::byte* output, size_t count,
                               const UnaryParams& params) noexcept;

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
  /// Scale blocks: for the result and, in a sum, for the left and the right input.
  const std::byte* scales = nullptr;
  /// A sum is first estimated as left * left_scale + right * right_scale, in float. Where that is
  /// within `safe_distance` of an integer, the exact arithmetic gives that integer too.
  float left_scale = 0;
  float right_scale = 0;
  float safe_distance = 0;
  bool subtract = false;
  /// For the kernels that go through float, whose `left_scale` and `right_scale` dequantize.
  float output_scale = 0;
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

/// Copies `rows` runs of `count` 8-bit values, converting them for a kernel to read. It writes
/// whole vectors: up to kReadSlack bytes after each run are overwritten.
struct WidenArgs {
  const std::byte* input = nullptr;
  size_t input_stride = 0;
  std::byte* output = nullptr;
  size_t output_stride = 0;
  size_t rows = 0;
  size_t count = 0;
  ByteInput coding;
};

using WidenFunction = void (*)(const WidenArgs& args) noexcept;

}  // namespace ferrule::kernels

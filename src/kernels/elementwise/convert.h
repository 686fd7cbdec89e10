// Conversions between element types and layouts. Strides are in bytes.
#pragma once

#include <cstddef>

#include "kernels/core/bytes.h"
#include "kernels/elementwise/unary.h"

namespace ferrule::kernels {

/// Copies `rows` runs of `count` 8-bit values, converting them for a kernel to read. It writes
/// whole vectors: up to kReadSlack bytes after each run are overwritten.
struct WidenArgs {
  const std::byte* input = nullptr;
  size_t input_stride = 0;
  std::byte* output = nullptr;
  size_t output_stride = 0;
  size_t rows = 0;
  size_t count = 0;
  ByteInput byte_format;
};

using WidenFunction = void (*)(const WidenArgs& args) noexcept;

/// A plane is one channel of a channels-first image.
inline constexpr size_t kMostPlanes = 4;
/// Makes `pixels` pixels of 2 to kMostPlanes channels, each of which lies in a plane of its own.
using InterleaveFunction = void (*)(const float* first, size_t plane_stride, size_t planes,
                                    size_t pixels, float* output) noexcept;

struct ConvertKernels {
  WidenFunction widen_to_i16 = nullptr;
  WidenFunction widen_to_f32 = nullptr;
  /// Applies ByteInput::flip, and leaves the zero point in.
  WidenFunction flip_bytes = nullptr;
  InterleaveFunction interleave_f32 = nullptr;
  /// From floats to `output`, in steps of `scale`, with ties away from zero.
  UnaryFunction quantize = nullptr;
  UnaryFunction quantize_to_even = nullptr;
  /// From `input`, in steps of `scale`, to floats.
  UnaryFunction dequantize = nullptr;
  /// Replaces each byte by its entry in `table`.
  UnaryFunction look_up = nullptr;
};

}  // namespace ferrule::kernels

// Resizing and sampling of a channels-last image.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ferrule::kernels {

/// For one output pixel of a resize: where its two sources start, in bytes, and their weights.
struct Blend {
  size_t first = 0;
  size_t second = 0;
  float first_weight = 0;
  float second_weight = 0;
};

struct PixelTap {
  size_t offset;
  float weight;
};

/// Makes one pixel in each of `rows` rows. Offsets and strides count floats.
struct SumPixelsArgs {
  const float* input = nullptr;
  float* output = nullptr;
  size_t channels = 0;
  size_t rows = 1;
  size_t input_stride = 0;
  size_t output_stride = 0;
  std::span<const PixelTap> taps;
  /// Whether the sum starts from what the output holds.
  bool accumulates = false;
};

using SumPixelsFunction = void (*)(const SumPixelsArgs& args) noexcept;

struct ResizeKernels {
  SumPixelsFunction sum_pixels = nullptr;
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
  /// A uint8 resize is defined by the order of its float operations. It first multiplies each of
  /// two rows by its weight, and then sums the four corners. `steps` is scratch for a row of
  /// results.
  void (*blend_corners_u8)(const std::byte* top, const std::byte* bottom, const Blend* columns,
                           size_t pixels, size_t channels, int32_t* steps,
                           std::byte* output) noexcept = nullptr;
};

}  // namespace ferrule::kernels

// Products with block-quantized weights, which stay as narrow in memory as they are stored.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace ferrule::kernels {

enum class ScaleType : uint8_t { float32, float16, bfloat16 };

/// A *strip* holds one vector of columns, as:
///
///   scales        [block][column]
///   zero points   [block][column], a byte each, unless all are equal
///   codes         [word][column], unsigned. In a word of 32 bits, code i lies in byte i % 4, and
///                 i / 4 codes above its lowest bit. So one shift and one mask give the four
///                 neighbours that a dot-product instruction takes.
///
/// One token and a prompt read the same strips, a *slice* of them in each call.
struct StripLayout {
  static constexpr size_t kSliceStrips = 4;

  size_t bits = 4;
  size_t blocks = 0;
  /// A multiple of 16.
  size_t block = 0;
  ScaleType scale_type = ScaleType::float32;
  bool has_zero_points = false;
  /// That of all blocks, if they have none of their own.
  int32_t zero_point = 0;
  size_t zero_points_at = 0;
  size_t codes_at = 0;
  size_t bytes = 0;

  size_t depth() const noexcept { return blocks * block; }
};

/// An int8 row is multiplied in *runs* of this many values, whose integer sums are exact.
inline constexpr size_t kRunLength = 32;

/// A row of `depth` int8 values is followed by one of these for each run.
struct RunHeader {
  float scale;
  /// Minus the sum of the run's values, times the weights' zero point if they have only one.
  int32_t correction;
};

struct BlockProductArgs {
  StripLayout layout;
  const std::byte* slice = nullptr;
  /// How many of the slice's columns exist.
  size_t columns = 0;
  /// Rows of layout.depth() floats, or of int8 with their headers.
  const std::byte* rows = nullptr;
  size_t row_stride = 0;
  size_t row_count = 0;
  /// Null, or one for each column.
  const float* biases = nullptr;
  /// Null, or for each row a value that is multiplied by each column's sum of weights, and added.
  const float* row_offsets = nullptr;
  const float* weight_sums = nullptr;
  float min = 0;
  float max = 0;
  std::byte* output = nullptr;
  size_t output_stride = 0;
};

struct BlockwiseKernels {
  static constexpr bool kUsesDotProducts = true;
  using Product = void (*)(const BlockProductArgs& args) noexcept;

  /// For codes of 2, 4 and 8 bits, at position bits / 4. A result does not depend on how many rows
  /// are multiplied together.
  std::array<Product, 3> float_rows{};
  /// Likewise, for blocks that are whole runs.
  std::array<Product, 3> int8_rows{};
  /// Writes the int8 row for layout.depth() floats, as ops::BlockInput::by_block defines it.
  void (*quantize)(const float* values, const StripLayout& layout, float smallest_peak,
                   std::byte* row) noexcept = nullptr;
};

}  // namespace ferrule::kernels

// Matrix products for convolutions and fully connected layers. A row is an output pixel, and a
// column is an output channel.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/core/bytes.h"

namespace ferrule::kernels {

/// What IntegerGemmKernels::runs needs besides the panel. That method multiplies bytes in pairs,
/// and adds the pairs in 16 bits for a run of groups before it widens them. So the weights of a
/// pair must sum to at most kPairLimit in magnitude, and the magnitudes that meet in a run to at
/// most kRunLimit. What a weight has beyond that is spilled to a group of its own, after the
/// others.
struct GemmRuns {
  static constexpr int kPairLimit = 128;
  static constexpr int kRunLimit = 255;

  /// Where in a row the values of a spilled group are.
  struct Spill {
    uint32_t segment = 0;
    uint32_t offset = 0;
  };

  /// In a run. Each segment starts a new one.
  size_t groups = 0;
  std::span<const Spill> spills;
  /// A row of the panel's columns in int32 for each run, and one more.
  std::byte* scratch = nullptr;
};

/// Multiplies many rows by one panel: a few vectors of neighbouring columns, packed together.
///
/// A row's values lie in a few segments, at the same offsets from the start of every row. The
/// window of a convolution over a padded image has that form, so it needs neither a copy of its own
/// nor a table of pointers per tap.
struct GemmArgs {
  const std::byte* const* rows = nullptr;
  size_t row_count = 0;
  const size_t* segment_offsets = nullptr;
  size_t segment_count = 0;
  /// A whole number of groups; see GemmMethod::group.
  size_t segment_bytes = 0;

  /// For each vector of columns its biases (float) or its scale block (8-bit); then the weights as
  /// [segment][group][column][value in the group].
  const std::byte* panel = nullptr;
  /// Whether the next panel to be used follows, so that a float kernel prefetches it. Prefetching
  /// from a page that nothing has touched yet makes a product twice as slow.
  bool has_next_panel = true;
  /// How many of the panel's columns exist. Only its last vector can be partly filled.
  size_t columns = 0;
  /// From one panel to the next, for GemmTile::run_together.
  size_t panel_stride = 0;
  const GemmRuns* runs = nullptr;

  std::byte* output = nullptr;
  /// In bytes, as all strides are.
  size_t output_stride = 0;
  OutputStage stage;
  /// 8-bit only: stores whole vectors of floats, less the zero point, as a depthwise kernel reads
  /// them.
  bool stores_floats = false;
  /// 8-bit only: stores whole vectors of the int32 sums as they are. With a masked store here, GCC
  /// would spill the sums of every tile.
  bool stores_sums = false;

  /// Float only: added to the first `residual_columns` columns before the clamp. It may be the
  /// output.
  const std::byte* residual = nullptr;
  size_t residual_stride = 0;
  size_t residual_columns = 0;
};

using GemmFunction = void (*)(const GemmArgs& args) noexcept;

/// A kernel that keeps `rows` by `vectors` vectors of sums in registers.
struct GemmTile {
  size_t rows = 0;
  size_t vectors = 0;
  GemmFunction run = nullptr;
  /// Null, or multiplies one row by kPanelsTogether neighbouring full panels, with the bits of
  /// `run`. A core fetches several streams of weights from memory faster than one: 20 against 14
  /// GB/s on Zen 1.
  GemmFunction run_together = nullptr;

  static constexpr size_t kPanelsTogether = 4;
};

/// What a GEMM's rows must hold.
enum class RowFormat : uint8_t {
  float32,
  int16,  ///< The value less its zero point.
  uint8,  ///< The unsigned form of the byte; the bias makes up for the zero point.
  int8,   ///< The unsigned form less 128.
};

/// The kernels for one way of multiplying.
struct GemmMethod {
  RowFormat row_format = RowFormat::float32;
  /// The size of a packed weight.
  size_t weight_bytes = 0;
  /// How many neighbouring values of a row one instruction multiplies and sums into a lane.
  size_t group = 1;
  /// Entry i is i + 1 vectors wide. Those that do not fit the registers are empty.
  std::array<GemmTile, 4> tiles;
  /// For matrix-vector products: one row, and enough columns to hide the latency of the sums.
  GemmTile wide_row;
};

/// For measuring the machine's peak: does `rounds` rounds of multiply-adds on registers alone, with
/// the instructions of the best GEMM, and returns how many multiply-adds that was.
using SaturateFunction = size_t (*)(size_t rounds) noexcept;

struct FloatGemmKernels {
  GemmMethod f32;
  /// For weights whose lower halves are all zero. It gives the bits of `f32` from half the memory.
  GemmMethod bfloat16;
  /// Likewise for weights that are exact as float16. It has no tiles where widening them is slow.
  GemmMethod float16;
  /// For so few columns that most lanes of `f32` would be idle. Its vectors lie along a row, and
  /// each panel is one column, packed as for a single lane.
  GemmMethod by_column;

  SaturateFunction saturate = nullptr;
};

struct IntegerGemmKernels {
  static constexpr bool kUsesDotProducts = true;
  static constexpr bool kUsesMatrixProducts = true;

  /// For 8-bit weights that need nine bits once their zero point is taken off.
  GemmMethod i16;
  /// For weights that fit an int8.
  GemmMethod i8;
  /// Whether `i8` widens each weight as it loads it. For many rows that is a little slower than
  /// `i16`.
  bool i8_widens = false;
  /// For weights that are mostly small; see GemmRuns. It has no tiles where there is a dot-product
  /// instruction, or no multiplication of bytes.
  GemmMethod runs;
  SaturateFunction saturate = nullptr;
};

}  // namespace ferrule::kernels

#pragma once

// Rearranges constant weights into the panels of columns that the GEMM kernels read.

#include <cstddef>
#include <optional>
#include <vector>

#include "backends/cpu/core/tasks.h"
#include "backends/cpu/core/weight_memory.h"
#include "graph/graph.h"
#include "kernels/core/isa.h"
#include "kernels/gemm/gemm.h"

namespace ferrule::cpu {

/// Some output channels of one group, and the kernel that computes them.
struct Panel {
  IndexRange columns;
  size_t group = 0;
  kernels::GemmTile tile;
  /// Where it starts in the packed data.
  size_t offset = 0;
};

/// Cuts the columns of each group into the widths that `method` is best at. Offsets are left at 0.
std::vector<Panel> choose_panels(const kernels::GemmMethod& method, size_t lanes, size_t groups,
                                 size_t group_columns, bool one_row);

/// How a filter is to be packed.
struct FilterFormat {
  const kernels::GemmMethod* method = nullptr;
  size_t lanes = 0;
  size_t groups = 1;
  /// Each output channel's weights, in their stored order, are cut into this many segments.
  size_t segments = 1;
  bool one_row = false;
  /// These two are for pack_filter(), which holds floats in 16 bits if it may and that is exact.
  kernels::Isa isa = kernels::Isa::scalar;
  bool may_narrow = false;
};

/// The weights and biases of a Conv or a FullyConnected, in the layout of kernels/gemm/gemm.h. For
/// 8-bit weights on floats the biases are left at 0.
struct PackedFilter {
  WeightBuffer data;
  std::vector<Panel> panels;
  /// Values in a segment, padded with zero weights to whole groups.
  size_t segment_length = 0;
  kernels::Scaling scaling = kernels::Scaling::fixed_point;
  /// From pack_in_runs(): the groups in a run, and the spills of each panel.
  size_t run_groups = 0;
  std::vector<std::vector<kernels::GemmRuns::Spill>> spills;
};

PackedFilter pack_filter(const Graph& graph, const Node& node, const FilterFormat& format,
                         const kernels::OutputStage& stage, WeightMemory& memory);
/// Packs weights alone, with biases of 0 and no scales.
PackedFilter pack_matrix(const Tensor& weights, const FilterFormat& format, WeightMemory& memory);

/// Likewise for the method IntegerGemmKernels::runs, unless the weights are too large to gain by
/// it.
std::optional<PackedFilter> pack_in_runs(const Tensor& weights, const FilterFormat& format,
                                         WeightMemory& memory);

}  // namespace ferrule::cpu

// Rearranges block-quantized weights into the strips that kernels/gemm/blockwise.h describes.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "backends/cpu/core/step_maker.h"
#include "kernels/gemm/blockwise.h"
#include "ops/linear/blockwise.h"

namespace ferrule::cpu {

/// Codes and scales have the fewest bits that hold all of them exactly.
struct Strips {
  kernels::StripLayout layout;
  size_t lanes = 0;
  /// The rows of the stored matrix.
  size_t columns = 0;
  WeightBuffer data;

  size_t slice_columns() const noexcept { return kernels::StripLayout::kSliceStrips * lanes; }
  /// Writes the first `count` weights of one column.
  void dequantize(size_t column, size_t count, float* weights) const noexcept;
};

Refusal refuse_strips(const Graph& graph, const Node& node, const ops::BlockFormat& format);

/// Those of the matrix among the inputs of `node`. An embedding table and the output layer that is
/// tied to it get the same ones.
std::shared_ptr<const Strips> strips_of(const StepBuilder& builder, const Node& node,
                                        const ops::BlockFormat& format);

}  // namespace ferrule::cpu

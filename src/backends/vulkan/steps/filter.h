#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "backends/vulkan/steps/epilogue.h"
#include "backends/vulkan/steps/step_maker.h"
#include "graph/node_operands.h"

namespace ferrule::vulkan {

/// Weights as [batches, taps, depth, columns], whatever order the model has them in. They go to the
/// device in this order, with the last two axes padded to whole quads, and are followed by a table.
struct FilterView {
  struct Dimension {
    int64_t count = 1;
    int64_t stride = 0;
  };
  Dimension batches;
  Dimension taps;
  Dimension depth;
  Dimension columns;
  /// A depthwise filter has a depth of 1, which is left so.
  bool pads_depth = true;
  /// Whether each batch has output channels of its own, as a convolution's groups have.
  bool batches_are_groups = true;

  int64_t packed_depth() const noexcept;
  int64_t packed_columns() const noexcept;
  int64_t packed_batch() const noexcept { return taps.count * packed_depth() * packed_columns(); }
  int64_t groups() const noexcept { return batches_are_groups ? batches.count : 1; }
};

/// How the sums of a quantized layer become steps of its output. No scales for a float layer.
struct Scaling {
  ops::Rounding rounding = ops::Rounding::twice;
  /// By output channel.
  std::vector<double> scales;
};

template <typename Layer>
Scaling scaling_of(const Graph& graph, const Node& node, const Layer& layer) {
  Scaling scaling{layer.rounding};
  const TensorInfo& output = graph.info(node.outputs[0]);
  if (output.dtype == DType::float32) return scaling;
  const NodeOperands operands(graph, node);
  for (int64_t channel = 0; channel < output.shape.back(); ++channel) {
    scaling.scales.push_back(layer.accumulator_scale(operands.view(), channel));
  }
  return scaling;
}

/// Why input 1 of a layer, which is a constant, cannot be packed.
Refusal refuse_filter(const Candidate& layer, const FilterView& view, const Scaling& scaling);

/// Input b of a layer's shaders.
struct Weights {
  Operand operand;
  int zero = 0;
  /// What follows them: kNoTable or another kind. The two positions are those of a Finish.
  int table_kind = kNoTable;
  int table = 0;
  int plane = 0;
};

Weights pack_filter(StepBuilder& builder, const Node& layer, const FilterView& view,
                    const Ending& ending, const Scaling& scaling);

/// What finish.glsl needs: its block, its specialisation constants and its operands.
struct Finisher {
  Finisher(StepBuilder& builder, const Weights& weights, const Ending& ending, bool aligned);

  Finish block;
  std::vector<int32_t> options;
  Operand result;
  Operand residual;
};

}  // namespace ferrule::vulkan

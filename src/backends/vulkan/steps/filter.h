// Packs the weights of convolutions and matrix products for the shaders.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "backends/vulkan/steps/epilogue.h"
#include "backends/vulkan/steps/step_maker.h"
#include "graph/node_operands.h"
#include "ops/linear/weighted_sum.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::vulkan {

/// Weights as [batches, taps, depth, columns], whatever order the model has them in. They go to the
/// device in this order, with the last two axes padded to multiples of four. A table of per-channel
/// values, such as the bias, follows them.
struct FilterView {
  struct Dimension {
    int64_t count = 1;
    int64_t stride = 0;
  };
  Dimension batches;
  Dimension taps;
  Dimension depth;
  Dimension columns;
  /// False for a depthwise filter, whose depth of 1 is not padded.
  bool pads_depth = true;
  /// Whether each batch has output channels of its own, as a convolution's groups have.
  bool batches_are_groups = true;

  int64_t packed_depth() const noexcept;
  int64_t packed_columns() const noexcept;
  int64_t packed_batch() const noexcept { return taps.count * packed_depth() * packed_columns(); }
  int64_t groups() const noexcept { return batches_are_groups ? batches.count : 1; }
};

/// How a quantized layer's sums are rescaled to its output. A float layer has no `scales`.
struct Scaling {
  ops::Rounding rounding = ops::Rounding::twice;
  /// By output channel.
  std::vector<double> scales;
  /// False if the layer quantizes a float input by another rule than the symmetric one.
  bool is_symmetric = true;
};

template <typename Layer>
Scaling scaling_of(const Graph& graph, const Node& node, const Layer& layer) {
  Scaling scaling{layer.rounding};
  const TensorInfo& output = graph.info(node.outputs[0]);
  const NodeOperands operands(graph, node);
  if (ops::is_dynamic_range(operands.view())) {
    scaling.is_symmetric = !node.op.is<ops::TransposeConv>() &&
                           layer.dynamic_range(operands.view()).range == ops::InputRange::symmetric;
  }
  if (output.dtype == DType::float32) return scaling;
  for (int64_t channel = 0; channel < output.shape.back(); ++channel) {
    scaling.scales.push_back(layer.accumulator_scale(operands.view(), channel));
  }
  return scaling;
}

Refusal refuse_layer_types(const Candidate& layer);
/// The reason, if any, why the layer's constant weights, input 1, cannot be packed.
Refusal refuse_filter(const Candidate& layer, const FilterView& view, const Scaling& scaling);

/// Input b of a layer's shaders.
struct Weights {
  Operand operand;
  int zero = 0;
  /// Whether each word has four signed bytes along the depth, for product.comp's DOT_PRODUCTS.
  bool has_packed_quads = false;
  /// The table that follows the weights: kNoTable or another kind of shaders/parameters.h. `table`
  /// and `plane` are as in Finish.
  int table_kind = kNoTable;
  int table = 0;
  int plane = 0;
};

Weights pack_filter(StepBuilder& builder, const Node& layer, const FilterView& view,
                    const Epilogue& epilogue, const Scaling& scaling);

/// The shader parameters, specialisation constants and operands that finish.glsl needs.
struct EpilogueArguments {
  EpilogueArguments(StepBuilder& builder, const Weights& weights, const Epilogue& epilogue,
                    bool aligned);

  Finish parameters;
  std::vector<int32_t> options;
  Operand result;
  Operand residual;
};

}  // namespace ferrule::vulkan

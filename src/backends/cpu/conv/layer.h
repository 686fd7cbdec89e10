#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "backends/cpu/conv/geometry.h"
#include "backends/cpu/core/step_builder.h"
#include "backends/cpu/elementwise/chain.h"
#include "backends/cpu/elementwise/maps.h"

namespace ferrule::cpu {

/// A Conv, DepthwiseConv or FullyConnected node with all that is fused into it, before any choice
/// of algorithm. Its parts run in this order: padding or a gate, the sums of products, a residual
/// add, a clamp, and a chain of elementwise nodes.
struct Layer {
  /// Squeeze-and-excite's multiplier for each channel of each image. A 1x1 convolution applies it
  /// while loading its input.
  struct Gate {
    BinaryMap multiply;
    size_t input = 0;
    bool gate_is_left = false;
  };
  /// A float tensor added in the GEMM's registers. It may have fewer channels than the output.
  struct Residual {
    size_t input = 0;
    size_t channels = 0;
  };

  const Node* node = nullptr;
  /// That of the example, until bound() gives another.
  Geometry geometry;
  std::optional<PadAmounts> pad;
  size_t groups = 1;
  TensorId input = TensorId::none;
  TensorId output = TensorId::none;
  /// Whether `input` is [N, C, H, W], and is transposed as the convolution loads its rows.
  bool is_channels_first = false;
  std::optional<Gate> gate;
  std::optional<Residual> residual;
  kernels::OutputStage stage;
  Chain chain;

  /// A copy for the shapes of a call.
  Layer bound(const Shapes& shapes) const;

  bool is_pointwise() const noexcept;
  double macs() const noexcept;
  /// The fused parts for the step's name, such as " + add + swish".
  std::string suffix() const;
};

/// Adds node `id` to `step`, with the neighbours that can be fused. The layer's main input is left
/// to the caller to add to `step`.
Layer claim_layer(StepBuilder& builder, Step& step, NodeId id);

/// Fuses the transpose that makes the layer's input from a float [N, C, H, W] image of a few
/// channels, which is how a channels-first network begins.
void claim_input_transpose(StepBuilder& builder, Step& step, Layer& layer);

/// Why the kernels cannot take the weights and scales of a layer's node, if they cannot.
std::optional<std::string> refuse_weights(const Graph& graph, const Node& node);
/// Refuses weights or a bias that are not constants. refuse_weights() includes this check.
std::optional<std::string> refuse_computed_weights(const Graph& graph, const Node& node);
/// Refuses a dilated window that is far larger than the image. Kernels that copy the image with its
/// padding would spend most of their memory on the padding.
std::optional<std::string> refuse_wide_window(const Graph& graph, const Node& node);

/// Which of the kernels for Conv and FullyConnected nodes a node needs.
enum class LayerArithmetic : uint8_t {
  none,           ///< The node is neither Conv nor FullyConnected.
  plain,          ///< Floats throughout, or 8 bits throughout.
  int16,          ///< int16 values.
  dynamic_range,  ///< Float values and int8 weights.
};
LayerArithmetic arithmetic_of(const Graph& graph, const Node& node);
/// Whether the node is a DepthwiseConv with floats throughout, or 8 bits throughout.
bool is_plain_depthwise(const Graph& graph, const Node& node);

}  // namespace ferrule::cpu

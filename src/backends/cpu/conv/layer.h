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
/// of algorithm. In order: a pad or a gate, the sums, a residual, a clamp, a chain.
struct Layer {
  /// Squeeze-and-excite's scaling of each image's channels, done as a 1x1 convolution loads its
  /// rows.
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
  Geometry geometry;
  size_t groups = 1;
  TensorId input = TensorId::none;
  TensorId output = TensorId::none;
  /// Whether `input` is [N, C, H, W], and is transposed as the convolution loads its rows.
  bool is_channels_first = false;
  std::optional<Gate> gate;
  std::optional<Residual> residual;
  kernels::OutputStage stage;
  Chain chain;

  bool is_pointwise() const noexcept;
  double macs() const noexcept;
  /// " + add + swish", for the step's name.
  std::string suffix() const;
};

/// Claims the node and its neighbours. The layer's main input is left to the caller to add to
/// `step`.
Layer claim_layer(StepBuilder& builder, Step& step, NodeId id);

/// Claims the transpose that makes the layer's input from a float image of a few planes, which is
/// how a channels-first network begins.
void claim_input_transpose(StepBuilder& builder, Step& step, Layer& layer);

/// Why the kernels cannot take such a node's weights and scales, if they cannot.
std::optional<std::string> refuse_weights(const Graph& graph, const Node& node);
/// The part of that which does not depend on the types.
std::optional<std::string> refuse_computed_weights(const Graph& graph, const Node& node);
/// For a node whose image is copied with its padding, which would be most of the memory.
std::optional<std::string> refuse_wide_window(const Graph& graph, const Node& node);

/// Which of the kernels for Conv and FullyConnected nodes a node needs.
enum class LayerArithmetic : uint8_t {
  none,           ///< It is neither of those ops.
  plain,          ///< Floats throughout, or 8 bits throughout.
  int16,          ///< int16 values.
  dynamic_range,  ///< Float values and int8 weights.
};
LayerArithmetic arithmetic_of(const Graph& graph, const Node& node);

}  // namespace ferrule::cpu
